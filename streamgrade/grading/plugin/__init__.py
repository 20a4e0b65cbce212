"""A task that a user's own function grades."""
