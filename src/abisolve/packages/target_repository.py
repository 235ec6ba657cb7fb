"""Open the repository of a target: the files that the sources offer for it, under its torch backend."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from packaging.version import Version

from abisolve.index.finder import FileFilter, Finder, Locations
from abisolve.index.pytorch import BackendFinder, Channel
from abisolve.index.sources import Sources
from abisolve.model.errors import InputError
from abisolve.model.files import PackageFile
from abisolve.model.package import CandidatePackage
from abisolve.model.requires_dist import requirements_of
from abisolve.model.target import Target
from abisolve.model.urls import display, is_url
from abisolve.packages import wheel_sources
from abisolve.packages.repository import Repository, package_of
from abisolve.packages.session import Session
from abisolve.targets.gpu import possible_backends
from abisolve.targets.gpu_detection import detected
from abisolve.util.grouping import unique


def open_repository(
    session: Session,
    sources: Sources,
    target: Target,
    pinned: Mapping[str, Collection[Version]] | None = None,
    installed: Iterable[CandidatePackage] = (),
) -> Repository:
    """The files that the sources offer for a target. `pinned` are the exact versions that the user asks for."""
    http = session.http
    http.trust(sources.trusted_hosts)
    for index in sources.indexes:
        if not is_url(index) and not os.path.isdir(index):
            raise InputError(f"the index {display(index)} is neither a URL nor a folder")

    def url_of(index: str) -> str:
        return http.location(index).rstrip("/")

    indexes = unique(map(url_of, sources.indexes))
    link_pages = [source(session, sources, target) for source in wheel_sources.WHEEL_SOURCES]
    locations = Locations(indexes, link_pages, tuple(route._replace(url=url_of(route.url)) for route in sources.routes))
    cutoffs = {url_of(scope) if "/" in scope else scope: cutoff for scope, cutoff in sources.cutoffs.items()}
    file_filter = FileFilter(target.interpreter.tags, target.interpreter.version, sources, cutoffs)
    finder = Finder(session.pages, locations, file_filter)
    if target.backend:

        def requires(file: PackageFile) -> list[str]:
            return [need.name for need in requirements_of(package_of(session, file).metadata, (), target.markers)]

        # Only on Linux are the usual indexes' builds for a GPU, and only there can the files tell for which.
        is_exclusive = target.backend != "cpu" and target.markers["sys_platform"] != "linux"
        channel = torch_channel(session, sources)
        finder = BackendFinder(
            session.pages, locations, file_filter, channel, target.backend, pinned or {}, requires, is_exclusive
        )
    return Repository(session, finder, sources, installed)


def torch_channel(session: Session, sources: Sources) -> Channel:
    mirror = sources.settings.torch_index_url
    return Channel.at(session.http.location(mirror) if mirror else None, sources.settings.torch_channel or "stable")


def backend_choices(session: Session, sources: Sources, target: Target) -> list[Target]:
    """The target with each backend that may be tried, the likeliest first. Only under `auto` is there more than one."""
    if not target.chooses_backend:
        return [target]
    gpu = target.gpu or detected()
    offered = torch_channel(session, sources).backends(session.pages) if gpu.is_known else ()
    return [replace(target.with_backend(name), gpu=gpu) for name in possible_backends(gpu, offered)]
