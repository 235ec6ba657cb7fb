"""zlib-ng, which inflates about twice as fast as zlib, under zlib's name and types."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import zlib
else:
    from zlib_ng import zlib_ng as zlib

__all__ = ["zlib"]
