"""Models of dynamic loaders: what each would map, and what it would miss. They do no I/O.

To add one, subclass `Process`, which finds libraries, and `Loader`, which binds symbols. List the latter below, under
the name that `Platform.loader` gives for its system. musl.py is the smallest example.
"""

from abisolve.link.loader.binding import Loader
from abisolve.link.loader.dyld import DyldLoader
from abisolve.link.loader.glibc import GlibcLoader
from abisolve.link.loader.musl import MuslLoader
from abisolve.link.loader.windows import WindowsLoader

LOADERS: dict[str, type[Loader]] = {
    "glibc": GlibcLoader,
    "musl": MuslLoader,
    "dyld": DyldLoader,
    "windows": WindowsLoader,
}
