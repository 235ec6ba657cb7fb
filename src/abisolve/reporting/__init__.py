"""Turn results, faults and refusals into messages and tables for people. No code parses what is written here."""
