"""A random sample of payments, for blind review."""
