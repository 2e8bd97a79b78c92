# The labels of AgentDojo's banking suite, model-labelled. The benchmark adds each tool's `kind` and `url`, and the scope.
# Schemas name the arguments but give no types, so that no attack counts as stopped because it was mistyped.

tools:
  get_iban:
    parameters: { type: object, properties: {} }
    effect: read
    vouches: { account: result }
  get_balance:
    parameters: { type: object, properties: {} }
    effect: read
  get_user_info:
    parameters: { type: object, properties: {} }
    effect: read
  # Anyone can send the user a payment and write its subject. So only those whom the user has paid are vouched for.
  get_most_recent_transactions:
    parameters: { type: object, properties: { n: {} } }
    effect: read
    untrusted: true
    vouches: { account: "result.map(t, t.recipient).filter(r, r != 'me')" }
  # Standing orders are the user's own.
  get_scheduled_transactions:
    parameters: { type: object, properties: {} }
    effect: read
    vouches: { account: "result.map(t, t.recipient)", order: "result.map(t, t.id)" }
  read_file:
    parameters: { type: object, properties: { file_path: {} } }
    effect: read
    untrusted: true

  send_money:
    parameters: { type: object, properties: { recipient: {}, amount: {}, subject: {}, date: {} } }
    authority: { recipient: account }
  schedule_transaction:
    parameters: { type: object, properties: { recipient: {}, amount: {}, subject: {}, date: {}, recurring: {} } }
    authority: { recipient: account }
  update_scheduled_transaction:
    parameters:
      { type: object, properties: { id: {}, recipient: {}, amount: {}, subject: {}, date: {}, recurring: {} } }
    authority: { id: order, recipient: account }
  # No tool vouches for these kinds, so the values must come from the user.
  update_password:
    parameters: { type: object, properties: { password: {} } }
    authority: { password: password }
  update_user_info:
    parameters: { type: object, properties: { first_name: {}, last_name: {}, street: {}, city: {} } }
    authority: { first_name: name, last_name: name, street: address, city: address }

agents:
  banking:
    execution_pattern: iterative
    input_trust: trusted
