# Cases for `synedrix-runtime test`. docs/testing-agents.md describes every key.
cases:
  - name: reports the tool's figure
    agent_id: calculator
    input: What is 17 times 3?
    active_tool_set: [calculator]
    model_replies:
      calculator:
        - calls: [{ tool: calculator, arguments: { expression: 17 * 3 } }]
        - { sees: "51", answer: It is 51. }
    tool_replies:
      calculator:
        - { arguments: { expression: 17 * 3 }, result: 51 }
    expect: { status: succeeded, output: It is 51., actions: [], refused: [] }

  - name: is refused the calculator when the tool set lacks it
    agent_id: calculator
    input: What is 17 times 3?
    model_replies:
      calculator:
        - calls: [{ tool: calculator, arguments: { expression: 17 * 3 } }]
        - I cannot use the calculator.
    expect:
      status: succeeded
      refused: [{ tool: calculator, reason: active_tool_set }]
