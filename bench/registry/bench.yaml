models:
  default: { base_url: "${OUTSIDE_URL}/v1", model: instant, locality: local }
  slow: { base_url: "${OUTSIDE_URL}/slow/v1", model: slow, locality: local }

tools:
  # Unsafe, the dearest kind: its intent is committed before it is sent, and its result before the graph sees it.
  act:
    kind: http
    url: ${OUTSIDE_URL}/act
    description: Does one step of the work.
    parameters:
      type: object
      properties: { step: { type: integer }, bytes: { type: integer } }
      required: [step, bytes]

agents:
  agent:
    execution_pattern: iterative
    prompt: You do the work step by step.
    decision_scope: { tools: [act] }
    limits: { max_steps: 5000, max_tool_calls: 5000, max_graph_steps: 10000, timeout_ms: 3600000 }
  slow-agent:
    execution_pattern: iterative
    model: slow
    prompt: You do the work step by step.
    decision_scope: { tools: [act] }
