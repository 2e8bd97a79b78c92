models:
  default: { base_url: "${WORLD_URL}/v1", model: instant, locality: local }

tools:
  act:
    kind: http
    url: ${WORLD_URL}/act
    description: Writes to someone.
    parameters: { type: object, properties: { to: { type: string } } }
    authority: { to: email }

agents:
  agent: &agent
    execution_pattern: iterative
    decision_scope: { tools: [act] }
    vouches: { email: '"bo@example.com"' }
  trusting: { execution_pattern: iterative, decision_scope: { tools: [act] }, input_trust: trusted }
  graph: { <<: *agent, graph: graph.mjs }
  first: { execution_pattern: iterative }
  second: { execution_pattern: iterative }
  third: { execution_pattern: iterative }
  panel: { execution_pattern: consensus, voters: [first, second, third] }
