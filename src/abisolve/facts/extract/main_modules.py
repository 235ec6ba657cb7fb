"""The modules of a distribution, and those of them that a user would import."""

import re
from collections.abc import Iterable

from abisolve.model.object_names import module_path

_NOT_THE_PRODUCT = re.compile(
    r"_*(?:tests?|testing|examples?|samples?|demos?|benchmarks?|docs?|scripts?|tools|bin|build|setup|conftest|noxfile)"
    r"|tests?_\w+|\w+_tests?|__\w+|\w+__mypyc",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"(?:^|/)(?:\w+\.(?:abi3|cpython-[\w-]+|pypy[\w-]+)|(?!lib)\w+)\.so$|\.pyd$")


def module_name(path: str) -> str | None:
    """The dotted name under which a path is imported, if it can be."""
    if not (path.endswith((".py", ".pyd")) or ".so" in path):
        return None
    stem = path.removesuffix(".py") if path.endswith(".py") else module_path(path)
    parts = re.split("site-packages/|lib-dynload/", stem)[-1].removesuffix("/__init__").split("/")
    return ".".join(parts) if all(map(str.isidentifier, parts)) else None


def main_modules(project: str, paths: Iterable[str]) -> list[str]:
    """The top-level modules that stand for a project: those named after it, or else its packages, or else its modules.

    In a namespace, such as `google.protobuf`, they are the first packages below it.
    """
    modules = {
        name: "/__init__." in path
        for path in sorted(paths, key=lambda path: "/__init__." in path)
        if (path.endswith(".py") or _EXTENSION.search(path)) and (name := module_name(path))
    }
    tops = [name for name in sorted(modules) if modules.keys().isdisjoint(_parents(name))]
    wanted = _letters(project)
    if exact := [name for name in tops if _letters(name) == wanted and "._" not in f".{name}"]:
        return exact
    tops = [
        name
        for name in tops
        if not any(_NOT_THE_PRODUCT.fullmatch(part) and _letters(part) != wanted for part in name.split("."))
        # A loose file in a folder with no __init__.py is as often data, or a plug-in, as it is a module.
        and (modules[name] or "." not in name)
    ]
    public = [name for name in tops if not any(part.startswith("_") for part in name.split("."))]
    alike = [name for name in public if _letters(name) in wanted or wanted in _letters(name)]
    found = alike or [name for name in public if modules[name]] or public or tops
    depth = min((name.count(".") for name in found), default=0)
    return [name for name in found if name.count(".") == depth]


def _parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
