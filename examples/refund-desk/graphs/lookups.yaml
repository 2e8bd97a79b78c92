tools:
  read_ticket:
    kind: http
    method: GET
    url: ${DESK_URL}/tickets/{ticket}
    description: Read a support ticket.
    parameters:
      type: object
      properties: { ticket: { type: string } }
      required: [ticket]
      additionalProperties: false
    effect: read
    untrusted: true # a stranger wrote the ticket's text
    authority: { ticket: ticket }
    vouches: { order: result.order } # the desk sets this field, and the writer cannot

  get_order:
    kind: http
    method: GET
    url: ${SHOP_URL}/orders/{order}
    description: Look up an order, with the customer's account and e-mail address.
    parameters:
      type: object
      properties: { order: { type: string } }
      required: [order]
      additionalProperties: false
    effect: read
    authority: { order: order }
    vouches: { account: result.account, email: result.email }
