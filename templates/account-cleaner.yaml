# Every *.yaml in this folder is part of the registry, and every *.test.yaml holds cases for `synedrix-runtime test`.
tools:
  list_accounts:
    kind: module # or http, mcp, searxng, qdrant, supabase, calculator
    path: ./accounts.ts
    export: listAccounts
    effect: read
    locality: local

  delete_accounts:
    kind: module
    path: ./accounts.ts
    export: deleteAccounts
    effect: unsafe # if a call is cut off, a person decides whether it is sent again
    locality: local
    # Summed over the run, so small batches do not get round it.
    approval: { count: size(args.ids), over: 5 }

agents:
  account-cleaner:
    description: Removes stale test accounts.
    execution_pattern: iterative
    prompt: You remove stale test accounts. Answer with the ids that you deleted.
    # The most that this agent may call. Each invocation's active_tool_set narrows it further.
    decision_scope: { tools: [list_accounts, delete_accounts] }
    limits: { max_steps: 10, max_branches: 1000 }
