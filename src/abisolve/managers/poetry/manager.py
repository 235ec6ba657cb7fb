"""Poetry. It has no constraints, so a bound is a dependency of an optional group, which is locked and not installed."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from abisolve.managers.base import Manager
from abisolve.managers.marks import spell_mark
from abisolve.managers.poetry.lock import PoetryLock
from abisolve.managers.poetry.manifest import PoetryTable
from abisolve.managers.toml_text import Keys, TomlText, quoted
from abisolve.model.bounds import BOUNDS_GROUP, Bound
from abisolve.model.target import Interpreter

_MAIN = ("tool", "poetry", "dependencies")
_GROUP = ("tool", "poetry", "group", BOUNDS_GROUP)
_BOUNDS = (*_GROUP, "dependencies")


class Poetry(Manager):
    """A project that Poetry locks."""

    name, lock_class = "poetry", PoetryLock
    lock_command = ("lock", "--no-interaction")
    check_command = ("check", "--lock", "--no-interaction")
    upgrade_command = ("update", "--lock", "--no-interaction", "--")
    sync_command = ("install", "--no-interaction")
    harmless_sign = "--no-root"  # the project is no package, and does not say so
    outdated_sign = "poetry.lock"  # the check also fails for a README that is not there

    def is_named_by(self, document: Mapping[str, Any]) -> bool:
        backend = str(document.get("build-system", {}).get("build-backend"))
        return super().is_named_by(document) or backend.startswith("poetry.")

    def lock_options(self) -> list[str]:
        return ["--no-update"] if self._is_version_1 else []  # there `poetry lock` alone would move every pin

    @cached_property
    def _is_version_1(self) -> bool:
        return "(version 1." in self._run(["--version"]).output

    def holds_bounds(self, path: Keys) -> bool:
        return path[:-1] in (_BOUNDS, _MAIN) or path == self.dependencies_key

    def add_bound(self, toml: TomlText, bound: Bound, interpreter: Interpreter) -> None:
        if bound.is_dependency and toml.value(self.dependencies_key) is not None:
            super().add_bound(toml, bound, interpreter)
            return
        if not bound.is_dependency and toml.value(_GROUP) is None:
            toml.add_key((*_GROUP, "optional"), "true")
        if bound.url:  # each target has an item
            item = {"url": bound.url} | ({"markers": bound.marker} if bound.marker else {})
            toml.add_item((*_BOUNDS, bound.name), item, spell_mark(bound))
            return
        source = PoetryTable(self.manifest).source_of(bound.name)
        others = [f"{key} = {quoted(text)}" for key, text in (("markers", bound.marker), ("source", source)) if text]
        version = quoted(bound.specifier or "*")
        value = f"{{ version = {version}, {', '.join(others)} }}" if others else version
        toml.add_key((*(_MAIN if bound.is_dependency else _BOUNDS), bound.name), value, spell_mark(bound))

    def tidy(self, toml: TomlText, path: Keys) -> None:
        super().tidy(toml, path)
        if toml.value(_GROUP) == {"optional": True}:
            toml.remove_key((*_GROUP, "optional"))
            toml.remove_if_empty(_GROUP)


MANAGER = Poetry
