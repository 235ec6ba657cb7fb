"""From a request to a lock or an install plan."""
