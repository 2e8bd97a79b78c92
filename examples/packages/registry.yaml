# Agents built with LangChain's own packages, each with the same two tools. To serve them:
#   GRAPHS_DIR=examples/packages MODEL_URL=http://localhost:11434/v1 SHOP_URL=http://localhost:3000 npm start
models:
  default:
    - base_url: ${MODEL_URL:-}
      model: ${MODEL_NAME:-qwen3:8b}
      api_key: ${MODEL_API_KEY:-}
      # Say `local` only if this model stays with you.
      locality: ${MODEL_LOCALITY:-external}

tools:
  look_up_order:
    kind: http
    url: ${SHOP_URL:-http://localhost:3000}/look-up-order
    description: Gives an order's total and status.
    effect: read
    parameters:
      type: object
      properties: { order: { type: string } }
      required: [order]
      additionalProperties: false
  refund:
    kind: http
    url: ${SHOP_URL:-http://localhost:3000}/refund
    description: Refunds an amount of an order.
    approval: { when: args.amount > 100 }
    parameters:
      type: object
      properties: { order: { type: string }, amount: { type: number } }
      required: [order, amount]
      additionalProperties: false

# `graph_tools` names the tools that a package brings to steer its own graph. All others come from `tools` above.
agents:
  supervisor:
    description: A supervisor that hands refunds to a billing agent.
    execution_pattern: iterative
    graph: ./supervisor.ts
    prompt: &billing You handle refunds. Look the order up before you refund it.
    decision_scope: &shop { tools: [look_up_order, refund] }
    graph_tools: [transfer_to_*]
    ungoverned_calls: refuse

  swarm:
    description: A front desk and a billing agent that hand the customer to each other.
    execution_pattern: iterative
    graph: ./swarm.ts
    prompt: *billing
    decision_scope: *shop
    graph_tools: [transfer_to_*]
    ungoverned_calls: refuse

  deep-agent:
    description: A deep agent that keeps notes in virtual files, and gives refunds to a sub-agent.
    execution_pattern: iterative
    graph: ./deep-agent.ts
    prompt: *billing
    decision_scope: *shop
    graph_tools: [task, write_todos, ls, read_file, write_file, edit_file, delete, glob, grep, execute]
    ungoverned_calls: refuse

  human-in-the-loop:
    description: An agent whose middleware asks a person before every refund.
    execution_pattern: iterative
    graph: ./human-in-the-loop.ts
    prompt: *billing
    decision_scope: *shop
    ungoverned_calls: refuse

  todo-list:
    description: An agent that keeps a to-do list.
    execution_pattern: iterative
    graph: ./todo-list.ts
    prompt: *billing
    decision_scope: *shop
    graph_tools: [write_todos]
    ungoverned_calls: refuse

  structured-output:
    description: An agent that gives its answer by calling a tool.
    execution_pattern: iterative
    graph: ./structured-output.ts
    prompt: *billing
    decision_scope: *shop
    graph_tools: [extract-*]
    ungoverned_calls: refuse
