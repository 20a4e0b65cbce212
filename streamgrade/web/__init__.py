"""What `serve` answers: records and OTLP coming in, and the reviewers' pages."""
