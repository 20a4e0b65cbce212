# The starter set. It is synthetic and model-labelled: every name and amount is invented.
# Replace it with your own payments as you collect them.
format: 1
# After any change to the cases: raise this, run `streamgrade check-cases --update`, and save a
# new baseline.
setVersion: starter-1
categories:
  [exact, typo, partial, one-to-many, many-to-one, fx, duplicate, adversarial, missing-data]
minCasesPerCategory: 10
smokePerCategory: 3
heldOutShare: 0.2
