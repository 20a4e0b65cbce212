"""The review loop: audits, the judge, and turning reviewed payments into cases."""
