"""The loader model: what glibc would do in one Python process over the merged tree. It does no I/O."""
