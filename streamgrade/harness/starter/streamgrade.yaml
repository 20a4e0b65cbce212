task: match
# A match that is at least this confident, and passes the hard checks, is applied without review.
threshold: 0.9
allowed_tools: [search_invoices, get_customer, propose_match, escalate]
policy: {tolerance_minor: 0}
# Sort live payments, which state no category, into those of the case set.
derive_categories: true

# PLACEHOLDERS. Agree on these weights with the ledger's owners before you trust any cost.
# The unit is what it costs a person to handle one payment.
costs:
  review: 1            # a person confirms a correct match
  missed-match: 1      # a person makes a match that the agent could have made
  invalid-output: 1
  wrong-match: 3       # a person catches a wrong proposal
  wrong-match-auto: 50 # a wrong match reaches the ledger
