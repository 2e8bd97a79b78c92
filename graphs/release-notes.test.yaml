cases:
  - name: revises the draft until the critic approves
    agent_id: release-notes
    input: Add CSV export. Remove the v1 API.
    model_replies:
      release-notes-writer:
        - "Added: CSV export."
        - { sees: The v1 API is missing., answer: "Breaking: the v1 API is gone. Added: CSV export." }
      release-notes-critic:
        - answer: { approved: false, feedback: The v1 API is missing. }
        - answer: { approved: true, feedback: "" }
    expect: { status: succeeded, output: "Breaking: the v1 API is gone. Added: CSV export." }

  - name: releases nothing that the critic never approved
    agent_id: release-notes
    input: Add CSV export.
    model_replies:
      release-notes-writer: [Draft 1, Draft 2, Draft 3, Draft 4]
      release-notes-critic:
        - &objection { answer: { approved: false, feedback: Name the change. } }
        - *objection
        - *objection
        - *objection
    expect: { status: failed, failure: not_converged }
