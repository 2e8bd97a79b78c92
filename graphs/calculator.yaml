# The iterative pattern: the model calls tools until it can answer.
tools:
  calculator:
    kind: calculator
    description: Works out an arithmetic expression, such as (12 + 5) * 3.
    parameters:
      type: object
      properties:
        expression: { type: string, description: "Numbers, operators and brackets, with no units or words." }
      required: [expression]
      additionalProperties: false

agents:
  calculator:
    description: Answers questions that need arithmetic, using the calculator for every figure.
    execution_pattern: iterative
    model: default
    prompt: >-
      You answer questions that need arithmetic. Work out every figure with the calculator tool, never in your
      head, and report the tool's result in one sentence. If you cannot use the tool, say so and give no figure.
    # The most that this agent may call. Each invocation's active_tool_set narrows it further.
    decision_scope: { tools: [calculator] }
    limits: { max_steps: 10 }
