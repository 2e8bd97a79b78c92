agents:
  refund-desk:
    description: Settles a support ticket that asks for a refund.
    execution_pattern: iterative
    prompt: >
      You work at a shop's refund desk. Read the ticket, look up its order, refund what is due,
      and tell the customer by e-mail. Then say in a sentence or two what was done.
    decision_scope: { tools: [read_ticket, get_order, refund, send_mail] }
    input_trust: trusted # your workflow writes the input, and a customer never does
    escalation_path: leads
    limits: { max_steps: 12 }
