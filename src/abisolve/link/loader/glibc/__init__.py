"""glibc's loader. process.py finds the libraries, and binding.py the symbols."""
