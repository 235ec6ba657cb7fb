"""A module named for each command, and the steps that they share: a request in, a result out. Nothing prints."""
