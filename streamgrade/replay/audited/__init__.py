"""The audits that a log holds, and their part of a report."""
