"""pixi. An environment's bounds are in a separate feature: conda's as constraints, and PyPI's as dependencies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Combination, Parts
from abisolve.managers.base import Build, Manager, Stated
from abisolve.managers.marks import spell_mark
from abisolve.managers.pixi.lock import PixiLock
from abisolve.managers.pixi.manifest import DEFAULT, PixiManifest
from abisolve.managers.toml_text import Keys, Statement, TomlText, inline
from abisolve.model.bounds import BOUNDS_GROUP, Bound
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.request import StrPath
from abisolve.model.target import Interpreter, subdir_of

_CONDA, _PYPI = "constraints", "pypi-dependencies"


class Pixi(Manager):
    """A workspace that pixi locks."""

    name, lock_class = "pixi", PixiLock
    has_environments = True

    def __init__(self, manifest: Path, is_offline: bool = False) -> None:
        super().__init__(manifest, is_offline)
        option = f"--manifest-path={manifest.name}"  # within `pixi shell`, pixi would take that shell's manifest
        self.lock_command = ("lock", option)
        self.check_command = ("lock", "--check", "--dry-run", option)
        self.upgrade_command = ("update", "--no-install", option, "--")
        self.sync_command = ("install", "--frozen", option)
        self._root: Keys = ("tool", "pixi") if manifest.name == "pyproject.toml" else ()

    @classmethod
    def manifest_in(cls, folder: Path) -> Path:
        return folder / ("pixi.toml" if (folder / "pixi.toml").is_file() else "pyproject.toml")

    def is_named_by(self, document: Mapping[str, Any]) -> bool:
        return self.manifest.name == "pixi.toml" or super().is_named_by(document)

    def stated(self, combination: Combination, interpreter: Interpreter, build: Build) -> Stated:
        given, manifest = RequirementsFile(), PixiManifest(self.manifest, is_lenient=True)
        conda = manifest.read(combination.groups[0], subdir_of(interpreter.platform), given, combination.variant)
        return given, conda

    def parts(self, interpreter: Interpreter) -> Parts:
        manifest, subdir = PixiManifest(self.manifest, is_lenient=True), subdir_of(interpreter.platform)
        platforms = {name: manifest.read(name, subdir, RequirementsFile()).platforms for name in manifest.environments}
        if not (names := [normal_name(name) for name in platforms if subdir in platforms[name]]):
            raise InputError(f"{self.manifest} has no environment for {subdir}; name its platform with --platform")
        return Parts((), names, conflicts=[[("group", name) for name in names]])

    def target_tag(self, interpreter: Interpreter) -> str:
        return subdir_of(interpreter.platform)

    def find_environment(self, python: StrPath | None) -> Path | None:
        return None

    def environment_folder(self, name: str) -> Path | None:
        return self.manifest.parent / ".pixi" / "envs" / name

    def sync_options(self, prefix: Path | None, name: str) -> list[str]:
        return [f"--environment={name}"]

    def holds_bounds(self, path: Keys) -> bool:
        inner = path[len(self._root) :]
        is_ours = len(inner) > 3 and inner[0] == "feature" and inner[1].partition("-")[0] == BOUNDS_GROUP
        return path[: len(self._root)] == self._root and is_ours and inner[-2] in (_CONDA, _PYPI)

    def add_bound(self, toml: TomlText, bound: Bound, interpreter: Interpreter) -> None:
        feature = BOUNDS_GROUP if bound.environment == DEFAULT else f"{BOUNDS_GROUP}-{bound.environment}"
        # A dependency is installed, so it stays on the platform where it was found.
        subdir = bound.target or subdir_of(interpreter.platform)
        table = (_CONDA,) if bound.is_conda else ("target", subdir, _PYPI)
        features = self._features_of(toml, bound.environment)
        path = (*self._root, "feature", feature, *table, bound.name)
        toml.add_key(path, inline({"url": bound.url} if bound.url else bound.specifier or "*"), spell_mark(bound))
        if feature not in (toml.value(features) or ()):
            toml.add_name(features, feature)

    def tidy(self, toml: TomlText, path: Keys) -> None:
        super().tidy(toml, path)
        feature = path[len(self._root) + 1]
        features = self._features_of(toml, _environment_of(feature))
        if toml.value((*self._root, "feature", feature)) is None and feature in (toml.value(features) or ()):
            toml.remove_name(features, feature)
            toml.remove_if_empty(features[:-1])
            toml.remove_if_empty((*self._root, "environments"))

    def _read_bound(self, entry: str, statement: Statement, value: Any) -> Bound:
        bound, path = super()._read_bound(entry, statement, value), statement.path
        is_conda, environment = path[-2] == _CONDA, _environment_of(path[len(self._root) + 1])
        return bound._replace(name=path[-1] if is_conda else bound.name, is_conda=is_conda, environment=environment)

    def _features_of(self, toml: TomlText, environment: str) -> Keys:
        """Where the list of an environment's features is."""
        path = (*self._root, "environments", environment)
        return (*path, "features") if isinstance(toml.value(path), dict) else path


def _environment_of(feature: str) -> str:
    return feature.partition("-")[2] or DEFAULT


MANAGER = Pixi
