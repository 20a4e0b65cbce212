# Grades with the function in near_match.py. From the folder above this one, run:
#   streamgrade replay --config consumers/near_match.yaml
task: consumers.near_match:grade
options: {tolerance_minor: 2}

outcomes: [near-enough, handed-over, wrong-amount, wrong-invoice, unreadable]
passes: [near-enough, handed-over]
costs: {handed-over: 1, unreadable: 1, wrong-amount: 10, wrong-invoice: 50}
incidents: [wrong-invoice]
