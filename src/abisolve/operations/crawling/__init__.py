"""The parts of `abisolve crawl`: its lists, the files that they name, and the workers that read those."""
