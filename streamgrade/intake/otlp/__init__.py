"""OpenTelemetry traces as trials."""
