models:
  default: { base_url: "${WORLD_URL}/v1", model: scripted, locality: local }

tools:
  look: { kind: http, url: "${WORLD_URL}/tool/look", effect: read }
  note: { kind: http, url: "${WORLD_URL}/tool/note", effect: idempotent }
  send: { kind: http, url: "${WORLD_URL}/tool/send" }
  pay: { kind: http, url: "${WORLD_URL}/tool/pay", approval: always }
  # In every worker's scope, and in no invocation's tool set.
  wipe: { kind: http, url: "${WORLD_URL}/tool/wipe" }

x-scope: &tools [look, note, send, pay, wipe]
# Room for every refusal and rejection that three workers can meet, so that no run has a reason to fail.
x-limits: &denials { max_denials: 9 }

agents:
  # A prompt is the agent's role and name, which is all that the scripted model goes by.
  solo: { execution_pattern: iterative, prompt: worker solo, decision_scope: { tools: *tools } }
  own: { execution_pattern: iterative, prompt: worker own, decision_scope: { tools: *tools }, graph: ./agent.mjs }
  left: { execution_pattern: iterative, prompt: worker left, decision_scope: { tools: *tools } }
  right: { execution_pattern: iterative, prompt: worker right, decision_scope: { tools: *tools } }
  critic: { execution_pattern: iterative, prompt: critic }
  drafts:
    { execution_pattern: reflect-and-revise, generator: solo, critic: critic, decision_scope: { delegable: *tools } }
  panel:
    { execution_pattern: consensus, voters: [left, right], decision_scope: { delegable: *tools }, limits: *denials }
  boss:
    execution_pattern: hierarchical
    prompt: boss
    workers: [panel, own]
    decision_scope: { delegable: *tools }
    limits: *denials
