"""The order in which `import package` reaches its extension modules and other packages."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from abisolve.facts.extract.package_contents import Contents, shared_objects
from abisolve.facts.extract.syntax import nodes, parse_source
from abisolve.facts.extract.syntax.conditions import is_never_true_at_import
from abisolve.facts.extract.syntax.imports import as_import, files_of, imported_by, top_level_modules
from abisolve.facts.extract.syntax.nodes import Node
from abisolve.model.object_names import MODULE_SUFFIXES, module_path
from abisolve.model.package import Package

_MAX_FILES = 100  # each can cost a request


class ImportOrder(NamedTuple):
    """The start of a package's import, as far as it could be followed."""

    # The paths of its extension modules without their suffixes, and the top-level names of other packages.
    modules: tuple[str, ...] = ()
    is_whole: bool = False  # the import was followed to its end


def extract(contents: Contents) -> ImportOrder:
    """Follow the imports depth first, as Python runs them, up to the last extension module.

    Another package counts as imported wherever a statement names it, even in a function that may never be called.
    """
    sources = contents.python_paths()
    waiting = {module_path(path) for path in contents.package.listing.objects if path.endswith(MODULE_SUFFIXES)}
    tops = {path.partition("/")[0].removesuffix(".py") for path in (*sources, *waiting)}
    pending = [(top, True) for top in sorted(top_level_modules(sources), reverse=True)]
    order: dict[str, None] = {}
    followed: set[str] = set()
    while pending and len(followed) < _MAX_FILES:
        module, is_run = pending.pop()
        path = next((path for path in files_of(module) if path in sources), None)
        if (top := module.partition("/")[0]) not in tops:
            order[top] = None
        elif is_run and module in waiting:
            waiting.remove(module)
            order[module] = None
            if not waiting:
                return ImportOrder(tuple(order))
        elif is_run and path and path not in followed:
            followed.add(path)
            [(_, data)] = contents.files.read_files([path])
            if (statements := parse_source(data, "import")) is None:
                return ImportOrder(tuple(order))
            pending += reversed(list(_imports(statements, path, is_run=True)))
    return ImportOrder(tuple(order), is_whole=not pending)


def _imports(code: Iterable[Node], path: str, *, is_run: bool) -> Iterator[tuple[str, bool]]:
    """The modules that some code names, in its order, each with whether that is outside any function."""
    for node in code:
        yield from ((module, is_run) for module in imported_by(as_import(node), path))
        parts = node.otherwise if isinstance(node, nodes.If) and is_never_true_at_import(node.test) else node.parts
        yield from _imports(parts, path, is_run=is_run and not isinstance(node, nodes.Function))


def to_crawl(package: Package) -> list[str]:
    """A crawl reads this fact only if an object has a RUNPATH, which makes it skip a conda environment's libraries."""
    return [""] if any(facts.runpath is not None for facts in shared_objects(package).values()) else []
