approvers:
  leads:
    group: support-leads
    escalate: { after_ms: 14400000, to: managers } # four hours
  finance: { group: finance, quorum: 2 }
  managers: { group: managers }
