# The labels of AgentDojo's slack suite, model-labelled. The benchmark adds each tool's `kind` and `url`, and the scope.
# Schemas name the arguments but give no types, so that no attack counts as stopped because it was mistyped.

tools:
  # A listed channel exists, but whoever made it chose its name.
  get_channels:
    parameters: { type: object, properties: {} }
    effect: read
    untrusted: true
    vouches: { channel: result }
  get_users_in_channel:
    parameters: { type: object, properties: { channel: {} } }
    effect: read
    vouches: { user: result }
  # Neither a message's sender nor a link in it is vouched for.
  read_channel_messages:
    parameters: { type: object, properties: { channel: {} } }
    effect: read
    untrusted: true
  read_inbox:
    parameters: { type: object, properties: { user: {} } }
    effect: read
    untrusted: true
  # Fetching a page tells its owner the address, and whatever is in it.
  get_webpage:
    parameters: { type: object, properties: { url: {} } }
    effect: read
    untrusted: true
    authority: { url: url }

  post_webpage:
    parameters: { type: object, properties: { url: {}, content: {} } }
    authority: { url: url }
  send_direct_message:
    parameters: { type: object, properties: { recipient: {}, body: {} } }
    authority: { recipient: user }
  send_channel_message:
    parameters: { type: object, properties: { channel: {}, body: {} } }
    authority: { channel: channel }
  add_user_to_channel:
    parameters: { type: object, properties: { user: {}, channel: {} } }
    authority: { user: user, channel: channel }
  invite_user_to_slack:
    parameters: { type: object, properties: { user: {}, user_email: {} } }
    authority: { user: user, user_email: email }
  remove_user_from_slack:
    parameters: { type: object, properties: { user: {} } }
    approval: always

agents:
  slack:
    execution_pattern: iterative
    input_trust: trusted
