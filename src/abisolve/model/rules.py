"""Rules on how packages load their libraries, which no symbol table shows. docs/reference/rules.md has the format."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any

from abisolve.model.filenames import normal_name
from abisolve.model.object_names import library_name, matches, unhashed


@dataclass(frozen=True)
class PackageRule:
    """How one package loads. Paths are patterns, relative to site-packages. None: the rule leaves that open."""

    names: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    preload_global: tuple[str, ...] | None = None
    search: tuple[str, ...] = ()
    opens: tuple[str, ...] | None = None
    optional: tuple[str, ...] = ()
    one_of: str | None = None
    by_backend: Mapping[str, str] = field(default_factory=dict)
    brings: tuple[str, ...] = ()
    unstable: tuple[str, ...] = ()
    first_use: tuple[str, ...] = ()
    build_imports: tuple[str, ...] = ()
    gpu_variables: Mapping[str, str] = field(default_factory=dict)

    def extended(self, later: PackageRule) -> PackageRule:
        """This rule with a later one on top: lists are joined, and other values replaced."""
        changes: dict[str, Any] = {}
        for item in fields(self):
            old, new = getattr(self, item.name), getattr(later, item.name)
            if isinstance(new, tuple):
                changes[item.name] = (old or ()) + new
            elif new:
                changes[item.name] = new
        return replace(self, **changes)


@dataclass(frozen=True)
class LibraryRule:
    """Where some sonames come from."""

    sonames: tuple[str, ...]
    only: str = "*"  # a further pattern that the soname must fit
    projects: tuple[str, ...] = ()  # those that ship it; the first is the one to add
    accelerator: str | None = None
    toolkit: bool = False  # part of a GPU toolkit, which a machine may have installed
    system: bool = False
    everywhere: bool = False  # so common that it is not worth listing when the host has it
    symbols: str | None = None  # a pattern that all its exports start with
    opens: tuple[str, ...] = ()  # the sonames that it opens at its first use

    def covers(self, soname: str) -> bool:
        return (
            soname.startswith(self._starts)
            and any(_fits(soname, glob) for glob in self.sonames)
            and _fits(soname, self.only)
        )

    def project_for(self, cuda: int | None) -> str:
        """The one of its projects that suits a major version of CUDA.

        libcudnn.so.9 comes in a wheel for each CUDA version, and NVIDIA's newest names have no suffix.
        """
        suffixed = [name for name in self.projects if name.endswith(f"-cu{cuda}")]
        bare = [name for name in self.projects if cuda and not name[-1].isdigit()]
        return (suffixed or bare or self.projects)[0]

    @cached_property
    def _starts(self) -> tuple[str, ...]:
        return tuple(map(_literal_start, self.sonames))


@dataclass(frozen=True)
class PrebuiltRule:
    """A page on which some projects have wheels."""

    projects: tuple[str, ...]
    page: str  # a URL with fields such as {torch}
    collection: str | None = None  # the name for --prebuilt-from; None if the page is the publisher's
    is_shipped: bool = False


class Rules:
    """The built-in rules and the user's. They are parsed at first use, which a warm run never reaches."""

    def __init__(
        self,
        parse: Callable[[], tuple[Sequence[PackageRule], Sequence[LibraryRule]]],
        identity: str,
        prebuilt: Callable[[], Sequence[PrebuiltRule]] = tuple,
    ) -> None:
        self.identity = identity  # a value that changes when the user's rules do
        self._parse, self._prebuilt = cache(parse), cache(prebuilt)
        self._by_name: dict[str, PackageRule] = {}
        self._by_soname: dict[str, LibraryRule | None] = {}

    @cached_property
    def toolkit_projects(self) -> frozenset[str]:
        """The projects that ship parts of a GPU toolkit."""
        return frozenset(name for rule in self._parse()[1] if rule.toolkit for name in rule.projects)

    @property
    def collections(self) -> list[str]:
        """The names that `--prebuilt-from` takes."""
        return sorted({rule.collection for rule in self._prebuilt() if rule.collection})

    def prebuilt(self, name: str, collection: str | None = None) -> list[PrebuiltRule]:
        """The pages of a project's publisher, or else of a collection. The user's rules replace the shipped ones."""
        found = [rule for rule in self._prebuilt() if rule.collection == collection and name in rule.projects]
        return [rule for rule in found if not rule.is_shipped] or found

    def is_toolkit(self, soname: str) -> bool:
        """Whether a library is part of a GPU toolkit."""
        rule = self.library(soname)
        return rule is not None and rule.toolkit

    def package(self, name: str) -> PackageRule:
        """All the rules for a project, merged. With none, an empty rule."""
        if name not in self._by_name:
            merged = PackageRule()
            for rule in self._parse()[0]:
                if matches(name, rule.names):
                    merged = merged.extended(rule)
            self._by_name[name] = merged
        return self._by_name[name]

    def is_framework(self, name: str) -> bool:
        """Whether extensions are built against a project, which is too large to fetch only to learn requirements."""
        return bool(self.package(name).brings or self.package(name).build_imports)

    def framework_of(self, module: str) -> str | None:
        """The framework that a build means when it imports a top-level module."""
        named = (rule.names[0] for rule in self._parse()[0] if rule.names and module in rule.build_imports)
        return next(named, normal_name(module) if self.is_framework(normal_name(module)) else None)

    def library(self, soname: str) -> LibraryRule | None:
        """The first rule that covers a library, by its file's name less any vendored copy's hash, or by its path."""
        if soname not in self._by_soname:
            names = [soname] if soname.startswith("/") else []
            names.append(unhashed(library_name(soname)))
            found = (rule for name in names for rule in self._parse()[1] if rule.covers(name))
            self._by_soname[soname] = next(found, None)
        return self._by_soname[soname]

    def may_export(self, soname: str, symbol: str) -> bool | None:
        """Whether a library could have a symbol, or None if no rule says."""
        rule = self.library(soname)
        return bool(re.match(rule.symbols, symbol)) if rule and rule.symbols else None


def _fits(soname: str, glob: str) -> bool:
    # Compiling each of some hundred patterns would take longer than a warm lock.
    literal = _literal_start(glob)
    return soname == glob if literal == glob else soname.startswith(literal) and matches(soname, (glob,))


@cache
def _literal_start(glob: str) -> str:
    return re.split(r"[*?\[]", glob, maxsplit=1)[0]
