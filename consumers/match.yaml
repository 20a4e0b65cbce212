# Grades the matching agent. Run it with: streamgrade consume --config consumers/match.yaml
task: match

# A call to any other tool is a policy violation, and pages.
allowed_tools: [search_invoices, get_customer, propose_match, escalate]

# A match this confident counts as auto-applied. Left out, each trace's own threshold applies.
# threshold: 0.9

# Turn this on if your system checks a proposal against the ledger before applying it. A wrong
# match that those checks would stop is then no incident.
# policy: {tolerance_minor: 0}

# Sort a case that states no category by its payment, ledger and label. It changes no outcome.
derive_categories: true

costs: {missed-match: 1, invalid-output: 1, wrong-match: 3, wrong-match-auto: 50, review: 1}
