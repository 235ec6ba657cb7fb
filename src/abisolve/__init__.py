"""Lock Python environments so that every native extension links.

The command line is the public interface. Every module in this package is internal.
"""

__version__ = "0.1.0"
