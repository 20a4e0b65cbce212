"""The kinds of agent that the harness can drive."""
