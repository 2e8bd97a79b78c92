tools:
  send_mail:
    kind: http
    url: ${MAIL_URL}/send
    description: Send the customer an e-mail.
    parameters:
      type: object
      properties: { to: { type: string }, text: { type: string } }
      required: [to, text]
      additionalProperties: false
    authority: { to: email }

  refund:
    kind: http
    url: ${PAYMENTS_URL}/refunds
    body: form
    auth:
      oauth2:
        token_url: ${PAYMENTS_URL}/token
        client_id: refund-desk
        client_secret: ${PAYMENTS_CLIENT_SECRET}
    description: Pay back an amount in USD for an order.
    parameters:
      type: object
      properties:
        order: { type: string }
        account: { type: string }
        amount: { type: number, exclusiveMinimum: 0, multipleOf: 0.01 }
      required: [order, account, amount]
      additionalProperties: false
    authority: { order: order, account: account }
    preview: check_order
    rules:
      - when: args.account != preview.account
        deny: A refund goes only to the account that paid for the order.
      - when: args.amount <= 1000
        count: args.amount
        per: args.order
        over: 50
        window_ms: 2592000000 # 30 days
        ask: leads
      - count: args.amount
        per: args.order
        over: 1000
        window_ms: 2592000000
        ask: finance
