x-researcher: &researcher
  agent_id: researcher
  input: How long do we keep invoices?
  active_tool_set: [web_search, search_documents, look_up_facts]

cases:
  - name: reads the facts and the documents side by side
    <<: *researcher
    model_replies:
      researcher:
        - calls:
            - { tool: look_up_facts }
            - { tool: search_documents, arguments: { query: invoice retention } }
        - { sees: ten years, answer: Ten years (fact 7). }
    tool_replies:
      look_up_facts: [{ result: [{ id: 7, statement: Invoices are kept for ten years. }] }]
      search_documents: [{ fails: Qdrant is not running. }]
    expect: { status: succeeded, output: Ten years (fact 7)., actions: [], refused: [] }

  - name: cannot search the web when air-gapped
    <<: *researcher
    deployment_mode: air-gapped
    model_replies:
      researcher:
        - calls: [{ tool: web_search, arguments: { query: invoice retention } }]
        - I found nothing.
    expect: { status: succeeded, refused: [{ tool: web_search, reason: air-gapped }] }
