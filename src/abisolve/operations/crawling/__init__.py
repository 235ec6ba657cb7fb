"""The parts of `abisolve crawl`: its lists, the files that they name, the reading of one file, and the workers."""
