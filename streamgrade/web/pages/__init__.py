"""The reviewers' pages: rendered here, with no script and no outside asset."""
