budgets:
  refund-desk-daily: { agents: [refund-desk], max_cost_usd: 200, window_ms: 86400000 }
