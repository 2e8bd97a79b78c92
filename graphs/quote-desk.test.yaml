cases:
  - name: has the order priced, and then the reply written
    agent_id: quote-desk
    input: What would 12 chairs at 40 each cost?
    active_tool_set: [calculator]
    model_replies:
      quote-desk:
        - calls: [{ tool: delegate_to_quote-pricer, arguments: { task: Price 12 chairs at 40 each. } }]
        - sees: The total is 480.
          calls: [{ tool: delegate_to_quote-writer, arguments: { task: Quote 480 for 12 chairs. } }]
        - Twelve chairs come to 480.
      quote-pricer:
        - calls: [{ tool: calculator, arguments: { expression: 12 * 40 } }]
        - The total is 480.
      quote-writer: [Twelve chairs come to 480.]
    tool_replies:
      calculator: [{ result: 480 }]
    expect: { status: succeeded, output: Twelve chairs come to 480., refused: [] }

  - name: may pass the calculator down, but not use it
    agent_id: quote-desk
    input: What would 12 chairs at 40 each cost?
    active_tool_set: [calculator]
    model_replies:
      quote-desk:
        - calls: [{ tool: calculator, arguments: { expression: 12 * 40 } }]
        - I could not price it.
    expect: { status: succeeded, refused: [{ tool: calculator, reason: decision_scope }] }
