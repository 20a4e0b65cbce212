"""A model that scores free text, beside the outcome and never in place of it."""
