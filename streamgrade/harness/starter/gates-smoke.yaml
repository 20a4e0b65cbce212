# As gates.yaml, with a floor that the smoke subset can reach.
max_cost_increase: noise
min_cases_per_category: 3
max_p95_latency_ms: 4000
max_p95_cost_usd: 0.05
