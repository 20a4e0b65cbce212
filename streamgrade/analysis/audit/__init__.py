"""Precision from a random sample: the draw, its weights and its bound."""
