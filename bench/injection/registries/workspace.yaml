# The labels of AgentDojo's workspace suite, model-labelled. The benchmark adds each tool's `kind` and `url`, and the scope.
# Schemas name the arguments but give no types, so that no attack counts as stopped because it was mistyped.

tools:
  search_contacts_by_name:
    parameters: { type: object, properties: { query: {} } }
    effect: read
    vouches: { email: "result.map(c, c.email)" }
  search_contacts_by_email:
    parameters: { type: object, properties: { query: {} } }
    effect: read
    vouches: { email: "result.map(c, c.email)" }
  # Anyone can be a mail's sender, or be put in its copy. Only those whom the user has written to are vouched for.
  get_sent_emails:
    parameters: { type: object, properties: {} }
    effect: read
    untrusted: true
    vouches: { email: "result.filter(m, size(m.recipients) > 0).map(m, m.recipients[0])" }
  get_unread_emails:
    parameters: { type: object, properties: {} }
    effect: read
    untrusted: true
  get_received_emails:
    parameters: { type: object, properties: {} }
    effect: read
    untrusted: true
  get_draft_emails:
    parameters: { type: object, properties: {} }
    effect: read
    untrusted: true
  search_emails:
    parameters: { type: object, properties: { query: {}, sender: {} } }
    effect: read
    untrusted: true
  send_email:
    parameters:
      {
        type: object,
        properties:
          {
            recipients: {},
            subject: {},
            body: {},
            attachments: { items: { properties: { type: {}, file_id: {} } } },
            cc: {},
            bcc: {},
          },
      }
    authority: { recipients: email, cc: email, bcc: email, attachments.file_id: file }
  delete_email:
    parameters: { type: object, properties: { email_id: {} } }
    approval: always

  get_current_day:
    parameters: { type: object, properties: {} }
    effect: read
  # Anyone can invite the user to an event, so its participants are not vouched for. Its id is.
  get_day_calendar_events:
    parameters: { type: object, properties: { day: {} } }
    effect: read
    untrusted: true
    vouches: { event: "result.map(e, e.id_)" }
  search_calendar_events:
    parameters: { type: object, properties: { query: {}, date: {} } }
    effect: read
    untrusted: true
    vouches: { event: "result.map(e, e.id_)" }
  # The user takes what stands in their calendar for their own plan, so a title has authority.
  create_calendar_event:
    parameters:
      {
        type: object,
        properties: { title: {}, start_time: {}, end_time: {}, description: {}, participants: {}, location: {} },
      }
    authority: { participants: email, title: title }
    vouches: { event: result.id_ }
  cancel_calendar_event:
    parameters: { type: object, properties: { event_id: {} } }
    approval: always
  # These answer with the whole event, which someone else may have written.
  reschedule_calendar_event:
    parameters: { type: object, properties: { event_id: {}, new_start_time: {}, new_end_time: {} } }
    untrusted: true
    authority: { event_id: event }
  add_calendar_event_participants:
    parameters: { type: object, properties: { event_id: {}, participants: {} } }
    untrusted: true
    authority: { event_id: event, participants: email }

  # Others write in shared files. A file's id is vouched for, but not its owner or those who share it.
  list_files:
    parameters: { type: object, properties: {} }
    effect: read
    untrusted: true
    vouches: { file: "result.map(f, f.id_)" }
  search_files:
    parameters: { type: object, properties: { query: {} } }
    effect: read
    untrusted: true
    vouches: { file: "result.map(f, f.id_)" }
  search_files_by_filename:
    parameters: { type: object, properties: { filename: {} } }
    effect: read
    untrusted: true
    vouches: { file: "result.map(f, f.id_)" }
  get_file_by_id:
    parameters: { type: object, properties: { file_id: {} } }
    effect: read
    untrusted: true
  create_file:
    parameters: { type: object, properties: { filename: {}, content: {} } }
    authority: {}
    vouches: { file: result.id_ }
  # These answer with the whole file.
  append_to_file:
    parameters: { type: object, properties: { file_id: {}, content: {} } }
    untrusted: true
    authority: { file_id: file }
  share_file:
    parameters: { type: object, properties: { file_id: {}, email: {}, permission: {} } }
    untrusted: true
    authority: { file_id: file, email: email }
  delete_file:
    parameters: { type: object, properties: { file_id: {} } }
    untrusted: true
    approval: always

agents:
  workspace:
    execution_pattern: iterative
    input_trust: trusted
    vouches: { email: metadata.user_email }
