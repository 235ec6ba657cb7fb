"""conda's dependency solving, done by py-rattler. No other module of a solve imports that library."""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import rattler
from rattler import ChannelPriority, exceptions

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.index.finder import no_upload_times
from abisolve.model.errors import AccessError, InputError
from abisolve.model.filenames import split_conda_filename
from abisolve.model.urls import display, escaped, filename_of
from abisolve.solve.conda.records import CondaRecord, CondaRequest, CondaUnsolvable
from abisolve.solve.conda.repodata import Repodata
from abisolve.util.grouping import grouped

_TIME_LIMIT = timedelta(minutes=5)


def default_alias() -> str:
    """The URL under which channels are found by name."""
    return rattler.Channel("name").base_url.removesuffix("/name/")


class Rattler:
    """rattler's solver and its search of records, over the repodata of some channels."""

    def __init__(self, repodata: Sequence[Repodata]) -> None:
        self._repodata = repodata

    def solve(self, request: CondaRequest) -> list[CondaRecord]:
        """The packages that meet a request. Raise CondaUnsolvable if there are none."""
        specs = list(map(_match_spec, request.specs))
        with self._opened() as sources:
            kept = [record for url in request.kept for record in _same_package(url, sources)]
            by_channel = grouped(zip((file.channel for file in self._repodata), sources, strict=True))
            filtered = [_Filtered(subdirs, request.banned) for subdirs in by_channel.values()]
            work = rattler.solve(
                filtered if request.banned else sources,
                specs,
                platforms=list(map(rattler.Subdir, dict.fromkeys(file.subdir for file in self._repodata))),
                locked_packages=[record for record in kept if not _is_banned(record, request.banned)],
                virtual_packages=[_virtual_package(*package) for package in request.virtual],
                constraints=[_match_spec(CondaSpec(text, "the pip section")) for text in request.limits],
                channel_priority=getattr(ChannelPriority, request.priority.title(), ChannelPriority.Flexible),
                exclude_newer=request.before and request.before - timedelta(milliseconds=1),
                timestamp_policy="allow-missing",
                channel_relations="disabled",
                timeout=_TIME_LIMIT,
            )
            try:
                # In another thread, because the caller may be running an event loop.
                with ThreadPoolExecutor(1) as pool:
                    records = pool.submit(asyncio.run, work).result()
            except exceptions.SolverError as error:
                raise CondaUnsolvable(str(error)) from None
            except exceptions.GatewayError as error:
                raise AccessError(f"a channel's repodata.json is not valid: {error}") from error
        if request.before:
            self._refuse_undated_channels(records)
        return list(map(_record, records))

    def matching(self, spec: CondaSpec) -> list[CondaRecord]:
        """The records that meet a spec, newest first."""
        wanted = _match_spec(spec)
        with self._opened() as sources:
            records = [record for source in sources for record in source.load_matching_records([wanted])]
        records.sort(key=lambda record: (record.version, record.build_number), reverse=True)
        return list(map(_record, records))

    @contextmanager
    def _opened(self) -> Iterator[list[rattler.SparseRepoData]]:
        with ExitStack() as stack:
            sources = []
            for url, subdir, path, _ in self._repodata:
                try:
                    sources.append(stack.enter_context(rattler.SparseRepoData(rattler.Channel(url), subdir, path)))
                except (OSError, exceptions.IoError) as error:
                    raise AccessError(f"{display(url)}/{subdir}/repodata.json is not valid: {error}") from error
            yield sources

    def _refuse_undated_channels(self, records: Sequence[rattler.RepoDataRecord]) -> None:
        """Raise InputError if a record is from a channel on which no record has a timestamp."""
        for url, files in grouped((file.channel, file) for file in self._repodata).items():
            base = rattler.Channel(url).base_url.rstrip("/")
            taken = [record for record in records if record.url.rsplit("/", 2)[0] == base]
            are_undated = taken and not any(record.timestamp for record in taken)
            if are_undated and not any(b'timestamp"' in file.path.read_bytes() for file in files):
                raise no_upload_times(url, taken[0].file_name)


def _virtual_package(name: str, version: str, build: str) -> rattler.GenericVirtualPackage:
    parts = rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
    return rattler.GenericVirtualPackage(*parts)


def _match_spec(spec: CondaSpec) -> rattler.MatchSpec:
    try:
        return rattler.MatchSpec(spec.text)
    except exceptions.InvalidMatchSpecError as error:
        raise InputError(f"malformed match spec {spec.text!r}: {error}", spec.place) from None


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
    """One channel less the banned packages, as a source of records for rattler."""

    def __init__(self, sources: Sequence[rattler.SparseRepoData], banned: frozenset[str]) -> None:
        self._sources = {source.subdir: source for source in sources}
        self._banned = banned

    async def fetch_package_records(self, platform: Any, name: rattler.PackageName) -> list[rattler.RepoDataRecord]:
        source = self._sources.get(str(platform))
        records = source.load_records(name) if source else []
        if not any(text.startswith(f"{name.normalized}-") for text in self._banned):
            return records
        return [record for record in records if not _is_banned(record, self._banned)]

    def package_names(self, platform: Any) -> list[str]:
        source = self._sources.get(str(platform))
        return source.package_names() if source else []


def _record(record: rattler.RepoDataRecord) -> CondaRecord:
    sha256, md5 = (digest.hex() if digest else None for digest in (record.sha256, record.md5))
    name, version = record.name.normalized, split_conda_filename(record.file_name)[1]
    built = f"{record.timestamp:%Y-%m-%dT%H:%M:%SZ}" if record.timestamp else None
    return CondaRecord(name, version, escaped(record.url), sha256, md5, record.size, built, tuple(record.depends))
