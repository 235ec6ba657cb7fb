"""The rule that no conflict is escaped by falling back to an sdist or to a pure wheel.

An old torchvision is pure Python, and an old SciPy has only an sdist. Neither has a symbol that could fail, so without
this rule they would be the answer to every conflict. A trial may take a pure wheel, since it really imports that.
"""

from collections.abc import Callable
from enum import IntEnum

from abisolve.model.filenames import is_platform_wheel
from abisolve.model.package_file import PackageFile


class Form(IntEnum):
    """How much of a package is already built for the target."""

    SOURCE = 0
    PURE = 1
    NATIVE = 2


def form_of(file: PackageFile, is_native: Callable[[PackageFile], bool] | None = None) -> Form:
    """A file's form. Its name decides, unless the caller has an `is_native` that looks inside."""
    if not file.is_binary:
        return Form.SOURCE
    has_native_code = is_native(file) if is_native else is_platform_wheel(file.filename)
    return Form.NATIVE if has_native_code else Form.PURE


def is_fallback(other: PackageFile, file: PackageFile, *, allow_pure: bool = False) -> bool:
    """Whether to take `other` in place of `file` would give up a wheel for an sdist, or native code for a pure wheel.

    With `allow_pure`, only the first counts.
    """
    needed = min(form_of(file), Form.PURE) if allow_pure else form_of(file)
    return form_of(other) < needed
