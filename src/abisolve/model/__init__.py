"""The values that the other packages pass to each other: files, facts, faults, targets, requests and results."""
