"""Offline evaluation: running an agent on a fixed set of cases, each with a frozen ledger."""
