# These always apply: no policy violation, no missing case, and no category with more
# confidently wrong cases than the baseline has.
max_cost_increase: noise
min_cases_per_category: 10
# Placeholders: set your own budgets.
max_p95_latency_ms: 4000
max_p95_cost_usd: 0.05
