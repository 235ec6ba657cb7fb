"""Read which GPUs an object has kernels for."""

from collections.abc import Callable

from abisolve.formats.binary.kernels.cuda import read_container
from abisolve.formats.binary.kernels.hip import read_bundle
from abisolve.formats.binary.kernels.sections import Cursor, Vendor, kernel_sections
from abisolve.formats.binary.random_access import Image, format_of
from abisolve.model.errors import CorruptError
from abisolve.model.gpu_architectures import KernelCode

_READERS: dict[Vendor, Callable[[Cursor, int], tuple[list[KernelCode], int | None]]] = {
    "cuda": read_container,
    "hip": read_bundle,
}
_MAX_KINDS = 1000  # of code in one object


def read_kernels(image: Image, sample_bytes: int | None) -> tuple[set[KernelCode], bool]:
    """Each kind of code in an object, and whether that is all of them.

    A section has no table of contents, so only a walk to its end shows all. With `sample_bytes`, the walk stops at the
    first container that starts later. It also stops at whatever cannot be read.
    """
    found: set[KernelCode] = set()
    is_whole = True
    for section in kernel_sections(image, format_of(image)):
        cursor = Cursor(image, section)
        limit = min(sample_bytes or section.size, section.size)
        position = cursor.after_padding(0)
        while position < limit and len(found) < _MAX_KINDS:
            try:
                codes, end = _READERS[section.vendor](cursor, position)
            except CorruptError:
                break
            found.update(codes[:_MAX_KINDS])
            if end is None or end > section.size:
                break
            position = cursor.after_padding(end)
        is_whole &= position == section.size
    return found, is_whole
