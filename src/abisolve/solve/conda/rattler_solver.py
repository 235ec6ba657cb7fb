"""The only module that uses py-rattler."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import rattler
from rattler import exceptions

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.index.finder import no_upload_times
from abisolve.model.errors import AccessError, InputError, NoSolutionError
from abisolve.model.filenames import split_conda_filename
from abisolve.model.urls import display, escaped, filename_of
from abisolve.solve.conda.records import CondaRecord, CondaRequest
from abisolve.solve.conda.repodata import Repodata

_TIME_LIMIT = timedelta(minutes=5)
_LINES_SHOWN = 25


def default_alias() -> str:
    """The URL under which channels are found by name."""
    return rattler.Channel("name").base_url.removesuffix("/name/")


def solve_conda(conda_request: CondaRequest, channels: Sequence[Repodata]) -> list[CondaRecord]:
    """The packages that meet a request. Raise NoSolutionError if there are none."""
    specs = [_match_spec(spec) for spec in conda_request.specs]
    with _opened(channels) as sources:
        kept = [record for url in conda_request.kept for record in _same_package(url, sources)]
        groups = [[s for s, c in zip(sources, channels, strict=True) if c.channel == url] for url in _urls(channels)]
        work = rattler.solve(
            [_Filtered(group, conda_request.banned) for group in groups] if conda_request.banned else sources,
            specs,
            platforms=[rattler.Subdir(subdir) for subdir in dict.fromkeys(c.subdir for c in channels)],
            locked_packages=[record for record in kept if not _is_banned(record, conda_request.banned)],
            virtual_packages=[
                rattler.GenericVirtualPackage(
                    rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
                )
                for name, version, build in conda_request.virtual
            ],
            constraints=[_match_spec(CondaSpec(text, "the pip section")) for text in conda_request.limits],
            channel_priority=getattr(
                rattler.ChannelPriority, conda_request.priority.title(), rattler.ChannelPriority.Flexible
            ),
            exclude_newer=conda_request.before and conda_request.before - timedelta(milliseconds=1),
            timestamp_policy="allow-missing",
            channel_relations="disabled",
            timeout=_TIME_LIMIT,
        )
        try:
            # In a thread of its own, because the caller may be running an event loop.
            with ThreadPoolExecutor(1) as pool:
                records = pool.submit(asyncio.run, work).result()
        except exceptions.SolverError as error:
            lines = str(error).strip().splitlines()[:_LINES_SHOWN]
            raise NoSolutionError("\n  ".join(["the conda packages have no solution:", *lines])) from None
        except exceptions.GatewayError as error:
            raise AccessError(f"a channel's repodata.json is not valid: {error}") from error
    if conda_request.before:
        _refuse_undated_channels(records, channels)
    return list(map(_record, records))


def _refuse_undated_channels(records: Sequence[rattler.RepoDataRecord], channels: Sequence[Repodata]) -> None:
    """Raise InputError if a record is from a channel on which no record has a timestamp."""
    for url in _urls(channels):
        base = rattler.Channel(url).base_url.rstrip("/")
        taken = [record for record in records if record.url.rsplit("/", 2)[0] == base]
        if taken and not any(record.timestamp for record in taken):
            texts = (channel.path.read_bytes() for channel in channels if channel.channel == url)
            if not any(b'timestamp"' in text for text in texts):
                raise no_upload_times(url, taken[0].file_name)


def matching(spec: CondaSpec, channels: Sequence[Repodata]) -> list[CondaRecord]:
    """The records that meet a spec, newest first."""
    wanted = _match_spec(spec)
    with _opened(channels) as sources:
        records = [record for source in sources for record in source.load_matching_records([wanted])]
    return [_record(record) for record in sorted(records, key=lambda r: (r.version, r.build_number), reverse=True)]


def _urls(channels: Sequence[Repodata]) -> list[str]:
    return list(dict.fromkeys(channel.channel for channel in channels))


def _match_spec(spec: CondaSpec) -> rattler.MatchSpec:
    try:
        return rattler.MatchSpec(spec.text)
    except exceptions.InvalidMatchSpecError as error:
        raise InputError(f"malformed match spec {spec.text!r}: {error}", spec.place) from None


@contextmanager
def _opened(channels: Sequence[Repodata]) -> Iterator[list[rattler.SparseRepoData]]:
    with ExitStack() as stack:
        sources = []
        for url, subdir, path, _ in channels:
            try:
                sources.append(stack.enter_context(rattler.SparseRepoData(rattler.Channel(url), subdir, path)))
            except (OSError, exceptions.IoError) as error:
                raise AccessError(f"{display(url)}/{subdir}/repodata.json is not valid: {error}") from error
        yield sources


def _same_package(url: str, sources: Sequence[rattler.SparseRepoData]) -> list[rattler.RepoDataRecord]:
    """The one record with this URL or, since a mirror may have changed, with its file name. Empty if there is none."""
    filename = filename_of(url)
    name = rattler.PackageName.unchecked(split_conda_filename(filename)[0])
    records = [record for source in sources for record in source.load_records(name) if record.file_name == filename]
    return sorted(records, key=lambda record: escaped(record.url) != url)[:1]


def _is_banned(record: rattler.RepoDataRecord, banned: frozenset[str]) -> bool:
    name, version, build = split_conda_filename(record.file_name)
    return f"{name}-{version}" in banned or f"{name}-{version}-{build}" in banned


class _Filtered:
    """One channel, less the records that were ruled out."""

    def __init__(self, sources: Sequence[rattler.SparseRepoData], banned: frozenset[str]) -> None:
        self._sources = {source.subdir: source for source in sources}
        self._banned = banned
        self._names = tuple(f"{text}-" for text in banned)

    async def fetch_package_records(self, platform: Any, name: rattler.PackageName) -> list[rattler.RepoDataRecord]:
        source = self._sources.get(str(platform))
        records = source.load_records(name) if source else []
        if not any(text.startswith(f"{name.normalized}-") for text in self._names):
            return records
        return [record for record in records if not _is_banned(record, self._banned)]

    def package_names(self, platform: Any) -> list[str]:
        source = self._sources.get(str(platform))
        return source.package_names() if source else []


def _record(record: rattler.RepoDataRecord) -> CondaRecord:
    sha256, md5 = (digest and digest.hex() for digest in (record.sha256, record.md5))
    version = split_conda_filename(record.file_name)[1]
    url = escaped(record.url)
    return CondaRecord(
        record.name.normalized, version, url, sha256 or None, md5 or None, record.size, tuple(record.depends)
    )
