"""Two rule-based agents. `init` copies them into a new project, and the demo runs them."""
