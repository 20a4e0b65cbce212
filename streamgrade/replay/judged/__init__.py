"""Free texts and their stored scores. Nothing here calls a model."""
