"""Kafka as the way from producers to consumers."""
