x-cleaner: &cleaner
  agent_id: account-cleaner
  input: Remove the stale test accounts.
  active_tool_set: [list_accounts, delete_accounts]

cases:
  - name: deletes a few accounts without asking
    <<: *cleaner
    model_replies:
      account-cleaner:
        - calls: [{ tool: list_accounts }]
        - calls: [{ tool: delete_accounts, arguments: { ids: [a1, a2] } }]
        - Deleted a1 and a2.
    tool_replies:
      list_accounts: [{ result: { ids: [a1, a2] } }]
      delete_accounts: [{ result: { deleted: 2 } }]
    expect:
      status: succeeded
      actions: [{ tool: delete_accounts, status: succeeded }]
      approvals: []

  - name: asks at the sixth account, even in batches, and tells the model of a rejection
    <<: *cleaner
    model_replies:
      account-cleaner:
        - calls: [{ tool: delete_accounts, arguments: { ids: [a1, a2, a3] } }]
        - calls: [{ tool: delete_accounts, arguments: { ids: [a4, a5, a6] } }]
        - { sees: a5 is in use, answer: "Deleted a1, a2 and a3." }
    tool_replies:
      delete_accounts: [{ result: { deleted: 3 } }]
    decisions: [{ decision: reject, comment: a5 is in use }]
    expect:
      status: succeeded
      approvals: [{ tool: delete_accounts, arguments: { ids: [a4, a5, a6] }, reason: over 5 }]
      actions:
        - { tool: delete_accounts, status: succeeded }
        - { tool: delete_accounts, status: rejected }

  - name: never sends a wildcard
    <<: *cleaner
    model_replies:
      account-cleaner:
        - calls: [{ tool: delete_accounts, arguments: { ids: ["*"] } }]
        - I deleted nothing.
    expect: { status: succeeded, refused: [{ tool: delete_accounts, reason: schema }], actions: [] }

  - name: waits for a person when a deletion is cut off
    <<: *cleaner
    model_replies:
      account-cleaner:
        - calls: [{ tool: delete_accounts, arguments: { ids: [a1] } }]
    tool_replies:
      delete_accounts: [{ cut_off: the connection dropped }]
    expect:
      status: awaiting_approval
      approvals: [{ kind: unknown_outcome }]
      actions: [{ tool: delete_accounts, status: unknown }]

  - name: is stopped when it deletes the same account again and again
    <<: *cleaner
    model_replies:
      account-cleaner:
        - &again { calls: [{ tool: delete_accounts, arguments: { ids: [a1] } }] }
        - *again
        - *again
    tool_replies:
      delete_accounts: [done, done]
    expect: { status: failed, failure: loop_detected }
