"""From facts to faults: models of each system's loader, and the analysis that runs them. It does no I/O."""
