"""The one installer, and the transaction that it runs."""
