"""From a request to a `Lock`, and from a stored lock back to its files."""
