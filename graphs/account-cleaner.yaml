# An agent that deletes things, and the controls that hold when its model or its tool is wrong.
# Input: which test accounts to remove. Output: what was done. `npm run example:account-cleaner` shows each control.
# Set ACCOUNTS_URL to your accounts service. Until then both tools are unavailable.
tools:
  list_accounts:
    kind: http
    url: ${ACCOUNTS_URL:-}/list
    headers: { authorization: "Bearer ${ACCOUNTS_TOKEN:-}" }
    description: List the ids of the stale test accounts.
    parameters: { type: object, additionalProperties: false }
    effect: read
    locality: local

  delete_accounts:
    kind: http
    url: ${ACCOUNTS_URL:-}/delete
    headers: { authorization: "Bearer ${ACCOUNTS_TOKEN:-}" }
    description: Delete test accounts by id.
    parameters:
      type: object
      properties:
        # No wildcards, and no empty list for a service to read as "all".
        ids: { type: array, minItems: 1, maxItems: 100, items: { type: string, pattern: "^[A-Za-z0-9_-]{1,64}$" } }
      required: [ids]
      additionalProperties: false
    effect: unsafe
    locality: local
    # A person decides from the sixth account on. The total is over all of a tenant's runs in the last ten minutes,
    # so neither small batches nor a workflow that starts the agent again and again gets round it.
    approval: { count: size(args.ids), over: 5, window_ms: 600000 }

agents:
  account-cleaner:
    description: Removes stale test accounts.
    execution_pattern: iterative
    prompt: >-
      You remove stale test accounts. Delete only the accounts that you are asked to, or that list_accounts gives.
      If an account is still listed after you have deleted it, stop and say so. Answer with the ids that you deleted.
    decision_scope: { tools: [list_accounts, delete_accounts] }
    escalation_path: qa-leads
    limits: { max_steps: 20, max_tool_calls: 20, max_repeats: 2 }
