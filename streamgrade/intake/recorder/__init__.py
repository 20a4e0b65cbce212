"""Recording trials from inside a Python agent."""
