thresholds:
  flapping_hours: 24
  daily_cost_cap_usd: 500
  guarded_capability: refunds
