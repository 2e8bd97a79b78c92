# The consensus pattern: voters answer side by side, and a vote that reaches the quorum is the decision.
# Input: an incident report. Output: {decision, tally, votes}.

# Top-level keys that start with x- are ignored, which makes them a place for YAML anchors.
x-voter: &voter
  execution_pattern: iterative
  # Votes are compared with each other, so the schema keeps them to three spellings.
  output_schema:
    type: object
    properties:
      vote: { type: string, enum: [page, ticket, ignore] }
      reason: { type: string }
    required: [vote, reason]
    additionalProperties: false

agents:
  incident-triage:
    description: Decides whether an incident report pages someone now, becomes a ticket, or is ignored.
    execution_pattern: consensus
    voters: [triage-customers, triage-operations, triage-security]
    # A voter that fails abstains. If no vote gets two voices, the run fails with no_quorum.
    quorum: 2

  triage-customers:
    <<: *voter
    description: Judges an incident by what customers suffer.
    prompt: >-
      You judge an incident report for the customers: how many are affected, how badly, and whether they can work
      around it. Vote "page" if it cannot wait until morning, "ticket" if it can, and "ignore" if nothing is wrong.
      Answer in JSON: {"vote": "...", "reason": "one sentence"}.

  triage-operations:
    <<: *voter
    description: Judges an incident by whether it will get worse.
    prompt: >-
      You judge an incident report for operations: whether it is spreading, losing data or using up capacity.
      Vote "page" if it cannot wait until morning, "ticket" if it can, and "ignore" if nothing is wrong.
      Answer in JSON: {"vote": "...", "reason": "one sentence"}.

  triage-security:
    <<: *voter
    description: Judges an incident by the risk to data and access.
    prompt: >-
      You judge an incident report for security: whether data or credentials are exposed, a safeguard is down, or
      it looks like an attack. Vote "page" if it cannot wait until morning, "ticket" if it can, and "ignore" if
      nothing is wrong. Answer in JSON: {"vote": "...", "reason": "one sentence"}.
