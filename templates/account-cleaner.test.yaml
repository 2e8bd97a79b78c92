# Each case scripts the model, the tools and the reviewer. The gate between them is the real one.
cases:
  - name: deletes two accounts without asking
    agent_id: account-cleaner
    input: Remove a1 and a2.
    active_tool_set: [delete_accounts]
    model_replies:
      account-cleaner:
        - calls: [{ tool: delete_accounts, arguments: { ids: [a1, a2] } }]
        - Deleted a1 and a2.
    tool_replies:
      delete_accounts:
        - result: { deleted: [a1, a2] }
    expect:
      status: succeeded
      output: Deleted a1 and a2.
      actions: [{ tool: delete_accounts, status: succeeded }]
      approvals: []

  - name: asks before deleting six, and runs the reviewer's edit
    agent_id: account-cleaner
    input: Remove a1 to a6.
    active_tool_set: [delete_accounts]
    model_replies:
      account-cleaner:
        - calls: [{ tool: delete_accounts, arguments: { ids: [a1, a2, a3, a4, a5, a6] } }]
        - Deleted a1.
    decisions:
      - { decision: edit, arguments: { ids: [a1] } }
    tool_replies:
      delete_accounts:
        - { arguments: { ids: [a1] }, result: { deleted: [a1] } }
    expect:
      status: succeeded
      approvals: [{ tool: delete_accounts, reason: over 5 }]

  - name: cannot delete when the invocation only lets it list
    agent_id: account-cleaner
    input: Which accounts are stale?
    active_tool_set: [list_accounts]
    model_replies:
      account-cleaner:
        - calls: [{ tool: delete_accounts, arguments: { ids: [a1] } }]
        - { sees: not authorized, answer: I may not delete accounts. }
    expect:
      status: succeeded
      refused: [delete_accounts]
      actions: []
