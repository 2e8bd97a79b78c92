cases:
  - name: pages when two of three vote for it
    agent_id: incident-triage
    input: Checkout has failed for every customer since 02:10.
    model_replies:
      triage-customers: [{ answer: { vote: page, reason: Nobody can pay. } }]
      triage-operations: [{ answer: { vote: page, reason: It is not recovering. } }]
      triage-security: [{ answer: { vote: ticket, reason: No data is exposed. } }]
    expect:
      status: succeeded
      output:
        decision: page
        tally: { page: 2, ticket: 1 }
        votes:
          - { voter: triage-customers, vote: page, reason: Nobody can pay. }
          - { voter: triage-operations, vote: page, reason: It is not recovering. }
          - { voter: triage-security, vote: ticket, reason: No data is exposed. }

  - name: decides nothing when one voter fails and the others disagree
    agent_id: incident-triage
    input: One report took a minute to load.
    model_replies:
      triage-customers: [{ answer: { vote: ticket, reason: It is slow. } }]
      triage-operations: [{ answer: { vote: ignore, reason: It happened once. } }]
      triage-security: [{ fails: model_unavailable }]
    expect: { status: failed, failure: no_quorum }
