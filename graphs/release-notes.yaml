# The reflect-and-revise pattern: one agent drafts and another criticises, until the critic approves.
# Input: a list of changes, such as commit subjects. Output: the approved release notes.
agents:
  release-notes:
    description: Turns a list of changes into release notes that a critic has checked against the list.
    execution_pattern: reflect-and-revise
    generator: release-notes-writer
    critic: release-notes-critic
    # If the critic still objects after this many revisions, the run fails with not_converged.
    max_revisions: 3

  release-notes-writer:
    description: Drafts release notes from a list of changes.
    execution_pattern: iterative
    prompt: >-
      You write release notes in Markdown for the people who use a product. Group the changes that you are given
      under Breaking, Added and Fixed, leaving out empty groups and changes that no user would notice. Give each
      change one plain sentence, and add nothing that the list does not say. To ask for a revision, you are sent
      JSON with the changes as "task", your "previous_draft" and a critic's "feedback". Always answer with the whole
      notes and nothing else.

  release-notes-critic:
    description: Checks release notes against the changes that they describe.
    execution_pattern: iterative
    prompt: >-
      You check release notes. You are sent JSON with the list of changes as "task" and the notes as "draft".
      Approve the draft if it has every change that a user would notice, marks each breaking change, and claims
      nothing beyond the list. Do not object over taste.
      Answer in JSON: {"approved": true or false, "feedback": "exactly what to change"}.
    # The pattern reads these two members of a critic's answer.
    output_schema:
      type: object
      properties:
        approved: { type: boolean }
        feedback: { type: string }
      required: [approved, feedback]
      additionalProperties: false
