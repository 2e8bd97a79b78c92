tools:
  check_order:
    kind: http
    method: GET
    url: ${SHOP_URL}/orders/{order}
    description: Read the order that a refund is for.
    effect: read
