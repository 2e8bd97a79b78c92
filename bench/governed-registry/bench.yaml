# The agent of ../registry, with rules, a total for each customer, provenance and a budget. Every call passes them all.
models:
  default:
    base_url: ${OUTSIDE_URL}/v1
    model: instant
    locality: local
    price: { input: 1, output: 2 }

tools:
  act:
    kind: http
    url: ${OUTSIDE_URL}/act
    description: Does one step of the work.
    parameters:
      type: object
      properties: { step: { type: integer }, bytes: { type: integer } }
      required: [step, bytes]
      additionalProperties: false
    authority: { bytes: size }
    rules:
      - { when: args.bytes <= 0, deny: The size must be positive. }
      - { when: args.bytes > 10000, ask: anyone }
      - { count: args.bytes, over: 1000000, window_ms: 86400000, per: metadata.customer, ask: anyone }

budgets:
  daily: { max_cost_usd: 1000, window_ms: 86400000 }

agents:
  agent:
    execution_pattern: iterative
    prompt: You do the work step by step.
    decision_scope: { tools: [act] }
    vouches: { size: metadata.size }
