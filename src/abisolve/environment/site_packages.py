"""Find the distributions of an environment, from the records that pip and conda leave."""

import csv
import json
import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from abisolve.environment.dist_info import project_of, read_record
from abisolve.environment.distribution import InstalledPackage
from abisolve.formats.archives.metadata import MAX_METADATA_BYTES, parse_metadata
from abisolve.formats.archives.pure_python import is_pure_folder
from abisolve.model.errors import CorruptError, InputError
from abisolve.model.facts import Metadata, is_object_name
from abisolve.model.faults import Unknown
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.installation import Provenance
from abisolve.model.remarks import Doubt
from abisolve.model.target import Interpreter
from abisolve.model.urls import local_path, relative_path
from abisolve.targets.hosts.this_machine import DiskObjects


def main_site(sites: Sequence[str]) -> str | None:
    """The first site-packages folder that holds a distribution, or else the last."""
    return next((site for site in sites if any(Path(site).glob("*.dist-info"))), sites[-1] if sites else None)


def find_packages(python: Interpreter, disk: DiskObjects) -> tuple[list[InstalledPackage], list[Unknown]]:
    """The packages that conda or pip has recorded, and an `Unknown` for each that cannot be checked."""
    if python.executable is None and not python.sites:
        advice = "leave out --python-version, --platform and --host"
        raise InputError(f"an installed environment is its own target: {advice}")
    unknown: list[Unknown] = []
    prefix, site = Path(python.prefix), main_site(python.sites)
    conda = _conda_packages(prefix, Path(site), disk, unknown) if site and (prefix / "conda-meta").is_dir() else []
    packages = {package.name: package for package in conda}
    for folder in map(Path, python.sites):
        for info in sorted([*folder.glob("*.dist-info"), *folder.glob("*.egg-info")]):
            if info.name.startswith("~"):
                continue  # pip put it aside to replace it, and Windows did not let it be deleted
            name = project_of(info)
            if name in packages or any(package.holds(info.name) for package in conda):
                continue  # conda installed it, or an earlier folder on the path hides it
            try:
                package = packages[name] = _pip_package(info, disk)
            except (OSError, CorruptError, csv.Error):
                unknown.append(Unknown(name, Doubt.NO_RECORD(folder=info.name)))
                continue
            if package.provenance is Provenance.EDITABLE and not _is_pure_editable(package.url):
                unknown.append(Unknown(name, Doubt.EDITABLE()))
    return list(packages.values()), unknown


def unrecorded_distributions(sites: Sequence[str]) -> Iterator[tuple[Path, Path, Metadata]]:
    """The distributions with no RECORD, such as Debian's and those of `setup.py develop`. pip counts them as installed.

    Each is given by its site-packages folder, its dist-info or egg-info, and its metadata.
    """
    for site in map(Path, sites):
        infos = [*site.glob("*.dist-info"), *site.glob("*.egg-info"), *site.glob("*.egg/EGG-INFO")]
        for link in site.glob("*.egg-link"):
            with suppress(OSError, ValueError):
                infos += (site / link.read_text(encoding="utf-8").partition("\n")[0].strip()).glob("*.egg-info")
        for info in sorted(infos):
            if not (info / "RECORD").exists() and (metadata := _any_metadata(info)):
                yield site, info, metadata


def _pip_package(info: Path, disk: DiskObjects) -> InstalledPackage:
    with open(info / "METADATA", "rb") as stream:
        metadata = parse_metadata(stream.read(MAX_METADATA_BYTES + 1))
    site, record = info.parent, read_record(info / "RECORD")
    hashes = {
        relative_path(path, site) if os.path.isabs(path) else posixpath.normpath(path): digest
        for path, digest in record.items()
        if not path.endswith(".pyc")
    }
    package = InstalledPackage(site, metadata, hashes, disk)
    package.object_hashes = {path: digest for path, digest in hashes.items() if digest and is_object_name(path)}
    package.provenance, package.url = _direct_provenance(info)
    return package


def _conda_packages(prefix: Path, site: Path, disk: DiskObjects, unknown: list[Unknown]) -> list[InstalledPackage]:
    """The packages that conda-meta records. Those whose records cannot be read are added to `unknown`."""
    # Only a conda prefix needs these.
    from abisolve.formats.archives.conda_package import distributions_in
    from abisolve.packages.conda_facts import provided

    packages: dict[str, InstalledPackage] = {}
    places = site.as_posix(), prefix.as_posix()
    for record_file in sorted(prefix.glob("conda-meta/*.json")):
        try:
            record = json.loads(record_file.read_bytes())
            name, version = str(record["name"]), str(record["version"])
            paths = [_from_site(path, *places) for path in record["files"] if not path.endswith(".pyc")]
            depends = [text.split()[0] for text in record.get("depends", ())]
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            unknown.append(Unknown(CONDA_PREFIX + record_file.stem, Doubt.NO_CONDA_RECORD()))
            continue
        stated = distributions_in(paths)
        # pip removes the dist-info of a project that it replaces, and leaves conda's record.
        if stated and not any((site / path).exists() for path in paths if ".dist-info" in path or ".egg-info" in path):
            continue
        if _is_installed_over(site, paths, record_file):
            continue
        taken = {package.name for package in packages.values()}
        projects = {key: release for key, release in provided(name, version, stated).items() if key not in taken}
        main, *further = projects or [CONDA_PREFIX + name]
        package = packages[name] = InstalledPackage(site, _declared(main, version, site, paths), paths, disk)
        package.depends, package.conda_name = depends, name
        package.companions = [InstalledPackage(site, _declared(one, version, site, paths), (), disk) for one in further]
        for companion in package.companions:
            companion.depends = [package.name]
        for member in (package, *package.companions):
            member.provenance, member.project_version = Provenance.CONDA, projects.get(member.name)
    for package in packages.values():
        package.depends = [packages[name].name for name in package.depends or () if name in packages]
    return list(packages.values())


def _is_installed_over(site: Path, paths: Sequence[str], record: Path) -> bool:
    """Whether pip or uv has since put the same release in the place of a conda package."""
    for folder in {path.partition("/")[0] for path in paths if ".dist-info/" in path}:
        with suppress(OSError):
            installer = site / folder / "INSTALLER"
            if installer.read_bytes().strip() in (b"pip", b"uv") and installer.stat().st_mtime > record.stat().st_mtime:
                return True
    return False


def _from_site(path: str, site: str, prefix: str) -> str:
    """A path in a conda prefix, as seen from its site-packages. Windows' packages have both `Lib` and `lib`."""
    path = f"{prefix}/{path}".replace("\\", "/")
    return path[len(site) + 1 :] if path.lower().startswith(f"{site.lower()}/") else relative_path(path, site)


def _declared(project: str, version: str, site: Path, paths: Sequence[str]) -> Metadata:
    """The metadata of a project in a conda package: conda's version, and the requirements that pip would see."""
    tops = {path.partition("/")[0] for path in paths if "-info" in path}
    folders = (top for top in sorted(tops) if top.endswith("-info") and normal_name(top.partition("-")[0]) == project)
    stated = next(filter(None, (_any_metadata(site / folder) for folder in folders)), None)
    return Metadata(project, version, None, stated.requires if stated else (), stated.extras if stated else ())


def _any_metadata(info: Path) -> Metadata | None:
    """The metadata in a dist-info or an egg-info, which has its requirements in a separate file. None if damaged."""
    from importlib.metadata import PathDistribution  # slow to import, and most environments do not need it

    distribution = PathDistribution(info)
    try:
        fields = distribution.metadata
        name, version = (fields.get_all("Name") or [])[0], (fields.get_all("Version") or [])[0]
        extras = tuple(fields.get_all("Provides-Extra") or ())
        return Metadata(name, version, None, tuple(distribution.requires or ()), extras)
    except (OSError, ValueError, TypeError, IndexError):
        return None


def _direct_provenance(folder: Path) -> tuple[Provenance, str | None]:
    """How a distribution was installed, and from which URL, by the direct_url.json in its dist-info."""
    try:
        record = json.loads((folder / "direct_url.json").read_bytes())
        is_editable = record.get("dir_info", {}).get("editable")
        return Provenance.EDITABLE if is_editable else Provenance.DIRECT, str(record["url"])
    except FileNotFoundError:
        return Provenance.INDEX, None
    except (ValueError, LookupError, AttributeError):
        return Provenance.DIRECT, None


def _is_pure_editable(url: str | None) -> bool:
    folder = local_path(url) if url else None
    with suppress(OSError):
        return folder is not None and is_pure_folder(folder)
    return False
