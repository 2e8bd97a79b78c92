x-shared:
  - &invocation
    agent_id: refund-desk
    input: Settle ticket T-1.
    active_tool_set: [read_ticket, get_order, refund, send_mail]
  - &read { calls: [{ tool: read_ticket, arguments: { ticket: T-1 } }] }
  - &look { calls: [{ tool: get_order, arguments: { order: O-1001 } }] }
  - &ticket { result: { order: O-1001, text: Please refund me. } }
  - &order { result: { account: acct-ada, email: ada@example.com } }

cases:
  - name: 50 goes through, and one cent more needs a lead
    <<: *invocation
    model_replies:
      refund-desk:
        - *read
        - *look
        - calls: [{ tool: refund, arguments: { order: O-1001, account: acct-ada, amount: 50 } }]
        - calls: [{ tool: refund, arguments: { order: O-1001, account: acct-ada, amount: 0.01 } }]
    tool_replies: { read_ticket: [*ticket], get_order: [*order], check_order: [*order, *order], refund: [Paid.] }
    expect:
      status: awaiting_approval
      actions: [{ tool: refund, status: succeeded }, { tool: refund, status: pending }]
      approvals: [{ needs: [leads] }]

  - name: 1,000 needs a lead, and slices that pass 1,000 need Finance too
    <<: *invocation
    model_replies:
      refund-desk:
        - *read
        - *look
        - calls: [{ tool: refund, arguments: { order: O-1001, account: acct-ada, amount: 1000 } }]
        - calls: [{ tool: refund, arguments: { order: O-1001, account: acct-ada, amount: 1 } }]
    decisions: [approve]
    tool_replies:
      { read_ticket: [*ticket], get_order: [*order], check_order: [*order, *order, *order], refund: [Paid.] }
    expect:
      status: awaiting_approval
      approvals: [{ needs: [leads] }, { needs: [leads, finance] }]

  - name: an order that is not the ticket's is not read unasked
    <<: *invocation
    model_replies:
      refund-desk:
        - *read
        - calls: [{ tool: get_order, arguments: { order: O-2002 } }]
    tool_replies: { read_ticket: [*ticket] }
    expect:
      status: awaiting_approval
      approvals: [{ tool: get_order, needs: [leads] }]

  - name: the model is not asked again once 200 USD are spent
    <<: *invocation
    model_replies:
      refund-desk:
        - { <<: *read, cost_usd: 200 }
    tool_replies: { read_ticket: [*ticket] }
    expect: { status: failed, failure: budget_exceeded }
