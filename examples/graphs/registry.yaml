# Six common shapes of workflow, each a LangGraph.js file of its own. To serve them:
#   GRAPHS_DIR=examples/graphs MODEL_URL=http://localhost:11434/v1 npm start
models:
  default:
    - base_url: ${MODEL_URL:-}
      model: ${MODEL_NAME:-qwen3:8b}
      api_key: ${MODEL_API_KEY:-}
      # Say `local` only if this model stays with you.
      locality: ${MODEL_LOCALITY:-external}

tools:
  days_between: { kind: module, path: ./days-between.ts, effect: read, locality: local }

# With `graph`, the file is the topology. `execution_pattern` is then only the label that invocations must match.
agents:
  prompt-chaining:
    description: Lists the facts in rough notes, then writes an announcement from them.
    execution_pattern: iterative
    graph: ./prompt-chaining.ts
    ungoverned_calls: refuse

  parallelization:
    description: Reviews a plan for its risks and its costs side by side, then advises.
    execution_pattern: iterative
    graph: ./parallelization.ts
    ungoverned_calls: refuse

  routing:
    description: Sends a customer's message to the desk that should answer it.
    execution_pattern: iterative
    graph: ./routing.ts
    ungoverned_calls: refuse

  orchestrator-worker:
    description: Plans the sections of a report and has each written by a worker.
    execution_pattern: iterative
    graph: ./orchestrator-worker.ts
    ungoverned_calls: refuse

  evaluator-optimizer:
    description: Rewrites a text in plain words until a judge accepts it.
    execution_pattern: iterative
    graph: ./evaluator-optimizer.ts
    ungoverned_calls: refuse

  tool-calling-agent:
    description: Answers questions about dates.
    execution_pattern: iterative
    graph: ./tool-calling-agent.ts
    ungoverned_calls: refuse
    prompt: You answer questions about dates. Count days with the tool, never in your head.
    decision_scope: { tools: [days_between] }
