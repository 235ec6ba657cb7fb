"""Where files come from: pip's settings, HTTP with its logins, and the pages of indexes and find-links."""
