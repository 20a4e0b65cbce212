"""The matching task: one bank payment, allocated to invoices or handed to a person."""
