"""Models of dynamic loaders: what each would map, and what it would miss. They do no I/O.

To add one, subclass `mapping.MappingProcess` and `binding.BindingLoader`, and list the latter below under the name
that `Platform.loader` gives for its system. musl.py is the smallest example.
"""

from collections.abc import Callable

from abisolve.link.loader.dyld import DyldLoader
from abisolve.link.loader.glibc.binding import GlibcLoader
from abisolve.link.loader.interface import Loader
from abisolve.link.loader.musl import MuslLoader
from abisolve.link.loader.windows import WindowsLoader
from abisolve.model.package import Host
from abisolve.model.rules import Rules

LOADERS: dict[str, Callable[[Host, Rules], Loader]] = {
    "glibc": GlibcLoader,
    "musl": MuslLoader,
    "dyld": DyldLoader,
    "windows": WindowsLoader,
}
