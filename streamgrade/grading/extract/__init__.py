"""Grading an extractor, field by field."""
