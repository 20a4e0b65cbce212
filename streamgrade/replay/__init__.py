"""Reading graded history, regrading it, and comparing the two."""
