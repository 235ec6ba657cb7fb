"""Find the distributions of an environment, from the records that pip and conda leave."""

from __future__ import annotations

import csv
import json
import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from abisolve.environment.distribution import InstalledPackage
from abisolve.environment.unrecorded import read_distribution
from abisolve.formats.archives.metadata import MAX_METADATA_BYTES, parse_metadata
from abisolve.formats.archives.pure import is_pure_folder
from abisolve.model.errors import CorruptError
from abisolve.model.facts import Metadata, is_object_name
from abisolve.model.faults import Unknown
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.installation import Provenance
from abisolve.model.remarks import Doubt
from abisolve.model.urls import local_path, relative_path
from abisolve.targets.machine import DiskObjects


def main_site(sites: Sequence[str]) -> str | None:
    """The first site-packages folder that holds a distribution, or else the last."""
    return next((site for site in sites if any(Path(site).glob("*.dist-info"))), sites[-1] if sites else None)


def _conda_packages(prefix: Path, site: Path, disk: DiskObjects, unknown: list[Unknown]) -> list[InstalledPackage]:
    """The packages that conda-meta records. Those whose records cannot be read are added to `unknown`."""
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
        projects = {project: own for project, own in provided(name, version, stated).items() if project not in taken}
        main, *further = projects or [CONDA_PREFIX + name]
        package = packages[name] = InstalledPackage(site, _declared(main, version, site, paths), paths, disk)
        package.depends = depends
        package.companions = [InstalledPackage(site, _declared(one, version, site, paths), (), disk) for one in further]
        for companion in package.companions:
            companion.depends = [package.name]
        for own in (package, *package.companions):
            own.provenance, own.project_version = Provenance.CONDA, projects.get(own.name)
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


def _recorded(path: str, site: Path) -> str:
    """A path of a RECORD as seen from site-packages. It may be absolute, and on Windows have backslashes."""
    return relative_path(path, site) if os.path.isabs(path) else posixpath.normpath(path.replace("\\", "/"))


def _declared(project: str, version: str, site: Path, paths: Sequence[str]) -> Metadata:
    """The metadata of a project in a conda package: conda's version, and the requirements that pip would see."""
    tops = {path.partition("/")[0] for path in paths if "-info" in path}
    folders = (top for top in sorted(tops) if top.endswith("-info") and normal_name(top.partition("-")[0]) == project)
    stated = next(filter(None, (read_distribution(site / folder) for folder in folders)), None)
    return Metadata(project, version, None, stated.requires if stated else (), stated.extras if stated else ())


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
    """Whether the source folder at a URL is known to be pure Python."""
    folder = local_path(url) if url else None
    with suppress(OSError):
        return folder is not None and is_pure_folder(folder)
    return False


def find_packages(sites: Sequence[str], prefix: str, disk: DiskObjects) -> tuple[list[InstalledPackage], list[Unknown]]:
    """The installed packages, conda's and pip's, and an `Unknown` for each that cannot be checked."""
    unknown: list[Unknown] = []
    is_conda = Path(prefix, "conda-meta").is_dir() and sites
    conda = _conda_packages(Path(prefix), Path(main_site(sites) or ""), disk, unknown) if is_conda else []
    packages = {package.name: package for package in conda}
    for site in map(Path, sites):
        for folder in sorted([*site.glob("*.dist-info"), *site.glob("*.egg-info")]):
            if folder.name.startswith("~"):
                continue  # pip put it aside to replace it, and Windows did not let it be deleted
            name = normal_name(folder.stem.partition("-")[0])
            if name in packages or any(own.holds(folder.name) for own in conda):
                continue  # conda installed it, or an earlier folder on the path hides it
            try:
                with open(folder / "METADATA", "rb") as stream:
                    metadata = parse_metadata(stream.read(MAX_METADATA_BYTES + 1))
                rows = csv.reader((folder / "RECORD").read_text(encoding="utf-8", errors="replace").splitlines())
                hashes = {_recorded(r[0], site): "".join(r[1:2]) for r in rows if r and not r[0].endswith(".pyc")}
                provenance, url = _direct_provenance(folder)
            except (OSError, CorruptError, csv.Error):
                unknown.append(Unknown(name, Doubt.NO_RECORD(folder=folder.name)))
                continue
            packages[name] = InstalledPackage(site, metadata, hashes, disk)
            packages[name].recorded = {path: text for path, text in hashes.items() if text and is_object_name(path)}
            packages[name].provenance, packages[name].url = provenance, url
            if provenance is Provenance.EDITABLE and not _is_pure_editable(url):
                unknown.append(Unknown(name, Doubt.EDITABLE()))
    return list(packages.values()), unknown
