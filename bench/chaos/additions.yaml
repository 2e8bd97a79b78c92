# The last release cannot load this. Current replicas get it beside the files in registry/.
tools:
  refund: { kind: http, url: "${WORLD_URL}/tool/refund", rules: [{ when: args.amount > 0, ask: finance }] }
  count: { kind: http, url: "${WORLD_URL}/tool/count", effect: read }
  purge:
    { kind: http, url: "${WORLD_URL}/tool/purge", preview: count, rules: [{ when: preview.rows > 5, ask: anyone }] }
  build: { kind: http, url: "${WORLD_URL}/tool/build", callback: { timeout_ms: 600000 } }
  # The random graph files call this, `send` and `pay`.
  due: { kind: http, url: "${WORLD_URL}/tool/due", effect: read }

approvers:
  finance: { group: finance, quorum: 2 }

x-clerk: &clerk
  execution_pattern: iterative
  decision_scope: { tools: [note, send, refund, purge, build] }
  limits: { max_denials: 9 }

agents:
  desk: { <<: *clerk, prompt: clerk desk }
  own_desk: { <<: *clerk, prompt: clerk own_desk, graph: ./agent.mjs }
