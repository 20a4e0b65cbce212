"""Statistics over graded trials. An undefined figure is None, never 0."""
