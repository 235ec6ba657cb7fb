"""Sort a package's objects by how they come to be loaded."""

import re
from collections.abc import Callable
from functools import cached_property

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.main_import import MainImport
from abisolve.facts.extract.unguarded_imports import UnguardedImports
from abisolve.model.accelerators import Build
from abisolve.model.facts import ObjectFacts, SharedObject, Unreadable
from abisolve.model.faults import ImportRole
from abisolve.model.object_names import (
    MODULE_SUFFIXES,
    basename,
    is_foreign,
    is_named,
    matches,
    module_path,
    module_tag,
    stem,
)
from abisolve.model.package import Package, Runtime
from abisolve.model.rules import PackageRule
from abisolve.util.grouping import grouped

_NUMBER = re.compile(r"\d+")
_STDLIB_MODULE = re.compile(r"/lib-dynload/|^[./]+/DLLs/[^/]+\.pyd$")
_PLUGIN_FOLDER = re.compile(r"(?:^|/)(?:\w*plugins?|qml|tests?|stubs|examples?)/", re.IGNORECASE)


def _is_not_elf(facts: ObjectFacts) -> bool:
    return isinstance(facts, Unreadable) and facts.damage == "not-elf"


class Roles:
    """One package's objects. Each of its `candidates` is in `groups`, `modules`, `declared` or `other_libraries`."""

    def __init__(self, package: Package, rule: PackageRule, runtime: Runtime, backend: Callable[[], Build]) -> None:
        self._package, self._rule, self._runtime, self._backend = package, rule, runtime, backend

    @cached_property
    def candidates(self) -> list[str]:
        """The objects that may get loaded. The rest are known to be optional without being read."""
        return [
            path
            for path in self._package.listing.objects
            if not self._is_optional(path)
            and not is_foreign(path, self._runtime.extension_suffixes)
            and (not matches(path, self._for_any_backend) or matches(path, self._for_this_backend))
        ]

    @cached_property
    def groups(self) -> list[list[str]]:
        """The sets of objects of which a `one-of` rule says that one must link, the highest number first."""
        pattern = self._rule.one_of
        found = (match for path in self.candidates if pattern and (match := re.fullmatch(pattern, path)))
        groups = grouped((match[1] or "", match[0]) for match in found)
        return [groups[key] for key in sorted(groups, key=lambda key: (len(key), key), reverse=True)]

    @cached_property
    def modules(self) -> list[str]:
        """The extension modules that this interpreter can import."""
        paths = [path for path in self._ungrouped if path.endswith(MODULE_SUFFIXES)]
        # A library's name rules it out before it is read: `libtorch_cuda.so` is large.
        if self._rule.opens is not None:
            paths = [path for path in paths if module_tag(path) or not basename(path).startswith("lib")]
        self._package.prefetch(paths)
        return [path for path in paths if self._is_module(path)]

    @cached_property
    def declared(self) -> list[str]:
        """The libraries that a rule says it opens."""
        rule = self._rule
        globs = (*rule.preload, *(rule.preload_global or ()), *(rule.opens or ()), *self._for_this_backend)
        return [path for path in self._ungrouped if matches(path, globs) and path not in self.modules]

    @cached_property
    def other_libraries(self) -> list[str]:
        """The rest: dependencies of other objects, libraries that code opens, plugins, and unused files."""
        taken = {*self.modules, *self.declared}
        return [path for path in self._ungrouped if path not in taken]

    @property
    def first_object(self) -> str:
        """The object to name in a fault of the whole package."""
        return (self.modules or list(self._package.listing.objects))[0]

    def alternatives(self, path: str) -> list[str]:
        """The libraries among which the code picks one by a number, if this is one of them. Else none.

        torch-c-dlpack-ext has a library for each release of torch, and loads none for a later one.
        """
        if self._rule.opens is not None or not self._package.listing.has_python:
            return []
        same = self._by_numberless_path.get(_NUMBER.sub("0", path), [])
        if path not in same or len(set(map(stem, same))) < 2:
            return []
        hints = self._package.fact(CodeHints)
        formats = {name for name in hints.names - hints.globs if "*" in name}
        return same if is_named(path, formats) and not is_named(path, hints.names - formats, in_full=True) else []

    @property
    def is_library_only(self) -> bool:
        """Whether the wheel holds only shared libraries, as NVIDIA's do."""
        return not self._package.listing.has_python and not self.modules

    def is_opened(self, path: str, *, is_dependency: bool) -> bool:
        """Whether one of `other_libraries` is opened directly, and so must link on its own.

        `is_dependency` says that another object needs it. This may read the package's code.
        """
        facts = self._package.object(path)
        if self._rule.opens is not None:
            return False
        if isinstance(facts, SharedObject) and facts.machine != self._runtime.machine:
            return False  # some wheels carry a copy for each machine
        if self.is_library_only:
            is_exempt = is_dependency or _is_not_elf(facts) or _PLUGIN_FOLDER.search(path)
            return not is_exempt and basename(path).startswith("lib")
        return not self.alternatives(path) and self.is_named_by_code(path, in_full=is_dependency)

    def is_named_by_code(self, path: str, *, in_full: bool = False) -> bool:
        """Whether a string in the package's Python code names this object."""
        return self._package.listing.has_python and is_named(path, self._package.fact(CodeHints).names, in_full=in_full)

    def may_be_opened(self, path: str) -> bool:
        """Whether the code names this object, or opens all the libraries in some folder."""
        if not self._package.listing.has_python:
            return False
        patterns = tuple(basename(name) for name in self._package.fact(CodeHints).names if "/" in name)
        return self.is_named_by_code(path) or matches(basename(path), patterns)

    def unimportable(self) -> list[str]:
        """Modules that the package imports and has only for another interpreter."""
        objects = self._package.listing.objects
        importable = {module_path(path) for path in objects if not is_foreign(path, self._runtime.extension_suffixes)}
        foreign = [path for path in objects if module_path(path) not in importable and not self._is_optional(path)]
        if not foreign or not self._package.listing.has_python:
            return []
        return [path for path in foreign if module_path(path) in self._package.fact(MainImport).certain]

    def import_role(self, path: str) -> ImportRole:
        """Whether `import package` loads an object; see `ImportRole`."""
        if path not in self._package.listing.objects:
            return "main"  # the whole package, or an executable that is all that the package has
        if self._is_main(path) or (not self._package.listing.has_python and len(self.modules) < 2):
            return "main"
        return "side" if any(self._is_main(other) for other in self.candidates if other != path) else "standalone"

    def failure_role(self, path: str) -> ImportRole:
        """The role of an object that fails. For a side module, this reads all of the package's code."""
        role = self.import_role(path)
        if role == "side" and self._package.listing.has_python:
            return "unguarded" if module_path(path) in self._package.fact(UnguardedImports).modules else role
        return role

    def is_placeholder(self, path: str) -> bool:
        """Whether a file is only named like a shared object, and the main import is not seen to load it."""
        if not _is_not_elf(self._package.object(path)) or self._is_imported(path):
            return False
        if not self._package.listing.has_python:
            return not (module_tag(path) and self.import_role(path) == "main")
        return basename(path) not in self._package.fact(MainImport).names

    def _is_optional(self, path: str) -> bool:
        """Whether a rule calls it optional, or it is a conda library, which is judged where a module needs it."""
        is_conda_library = self._package.listing.is_conda and path.startswith("../") and not _STDLIB_MODULE.search(path)
        return is_conda_library or matches(path, self._rule.optional)

    def _is_imported(self, path: str) -> bool:
        return self._package.listing.has_python and module_path(path) in self._package.fact(MainImport).modules

    def _is_main(self, path: str) -> bool:
        """Whether an object is a top-level module, is preloaded by rule, or is reached by the main import."""
        module = module_path(path)
        name = module.removesuffix("/__init__").rpartition("site-packages/")[2]
        is_top = "/" not in name or _STDLIB_MODULE.search(path)
        at_import = (*self._rule.preload, *(self._rule.preload_global or ()), *self._for_any_backend)
        if (is_top and path in self.modules) or matches(path, at_import):
            return True
        reached = self._package.fact(MainImport)
        return module in reached.modules or is_named(path, reached.names)

    @cached_property
    def _by_numberless_path(self) -> dict[str, list[str]]:
        return grouped((_NUMBER.sub("0", path), path) for path in self.other_libraries)

    @cached_property
    def _ungrouped(self) -> list[str]:
        in_a_group = {path for group in self.groups for path in group}
        return [path for path in self.candidates if path not in in_a_group]

    @cached_property
    def _for_any_backend(self) -> tuple[str, ...]:
        """The patterns of all the objects among which a `by-backend` rule chooses."""
        return tuple(re.sub(r"\{\w+\}", "*", pattern) for pattern in self._rule.by_backend.values())

    @cached_property
    def _for_this_backend(self) -> tuple[str, ...]:
        """The pattern of those that it chooses in this environment, if any."""
        if not self._rule.by_backend:
            return ()
        kind, major, minor = self._backend()
        pattern = self._rule.by_backend.get(kind)
        if pattern is None or ("{minor}" in pattern and minor is None):
            return ()
        return (pattern.replace("{major}", str(major)).replace("{minor}", str(minor)),)

    def _is_module(self, path: str) -> bool:
        # A tagged file with no init function is a library of torch operators, which is opened all the same.
        if module_tag(path):
            return True
        facts = self._package.object(path)
        name = basename(module_path(path))
        if isinstance(facts, Unreadable):
            return self._is_imported(path) if facts.damage == "not-elf" else not name.startswith("lib")
        is_package = name == "__init__" and bool(facts.modules)
        return (name in facts.modules or is_package) and facts.machine == self._runtime.machine
