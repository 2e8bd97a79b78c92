# The hierarchical pattern: a supervisor hands tasks to workers, each through a function delegate_to_<id>.
# Input: a customer's request with quantities and prices. Output: the reply to send.
# Put calculator in the invocation's active_tool_set, or the pricer cannot use it.
agents:
  quote-desk:
    description: Answers a request for a quote, having one worker price it and another write the reply.
    execution_pattern: hierarchical
    workers: [quote-pricer, quote-writer]
    prompt: >-
      You run a desk that answers requests for quotes. First have quote-pricer work out the amounts, then have
      quote-writer write the reply from them. A worker sees only the task that you give it, so put every quantity,
      price and name in the task. Check that the reply has the pricer's amounts, then answer with the reply alone.
    # A worker never has more authority than its supervisor. `delegable` passes a tool down without granting it here.
    decision_scope: { delegable: [calculator] }
    # Shared by the supervisor and its workers.
    limits: { max_steps: 25 }

  quote-pricer:
    description: Works out line totals, discounts, tax and the total from quantities and prices.
    execution_pattern: iterative
    prompt: >-
      You price orders. Work out each line, any discount and tax, and the total with the calculator tool, never in
      your head. Answer with one line for each amount. If a price or a quantity is missing, say which; do not guess.
    decision_scope: { tools: [calculator] }

  quote-writer:
    description: Writes a short reply to a customer from amounts that are already worked out.
    execution_pattern: iterative
    prompt: >-
      You write a short, courteous reply to a request for a quote. Use exactly the amounts that you are given, and
      promise nothing else, such as a delivery date or a further discount.
