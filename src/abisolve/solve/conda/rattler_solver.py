"""conda's dependency solving, done by py-rattler. No other module of a solve imports that library."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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
from abisolve.util.caching import cached_method
from abisolve.util.grouping import grouped

_TIME_LIMIT = timedelta(minutes=5)


def default_alias() -> str:
    """The URL under which channels are found by name."""
    return rattler.Channel("name").base_url.removesuffix("/name/")


class Rattler:
    """rattler's solver and its search of records, over the repodata of some channels.

    Each file is parsed once, and stays mapped into memory until `resources` is closed.
    """

    def __init__(self, repodata: Sequence[Repodata], resources: ExitStack) -> None:
        self._repodata = repodata
        self._sources = [resources.enter_context(_opened(file)) for file in repodata]
        by_channel = grouped(zip((file.channel for file in repodata), self._sources, strict=True))
        self._filtered = list(map(_Filtered, by_channel.values()))

    def solve(self, request: CondaRequest) -> list[CondaRecord]:
        """The packages that meet a request. Raise CondaUnsolvable if there are none."""
        if request.banned:
            self._refuse_exhausted_specs(request)
        for channel in self._filtered:
            channel.banned = request.banned
        kept = [record for url in request.kept for record in _same_package(url, self._sources)]
        work = rattler.solve(
            self._filtered if request.banned else self._sources,
            list(map(_match_spec, request.specs)),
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
        records = sorted(self._meeting(spec), key=lambda record: (record.version, record.build_number), reverse=True)
        return list(map(_record, records))

    @cached_method
    def _meeting(self, spec: CondaSpec) -> list[rattler.RepoDataRecord]:
        return [record for source in self._sources for record in source.load_matching_records([_match_spec(spec)])]

    def _refuse_exhausted_specs(self, request: CondaRequest) -> None:
        """Raise CondaUnsolvable if the bans and limits leave a spec no build.

        Most ways out of a fault in a pinned package end so, and the solver would first load all that the specs reach.
        """
        limits = [CondaSpec(text, "the pip section") for text in request.limits]
        for spec in request.specs:
            own = [_match_spec(limit) for limit in limits if limit.name == spec.name]
            left = (record for record in self._meeting(spec) if not _is_banned(record, request.banned))
            if self._meeting(spec) and not any(all(limit.matches(record) for limit in own) for record in left):
                raise CondaUnsolvable(f"every build of {spec.text} has been ruled out")

    def _refuse_undated_channels(self, records: Sequence[rattler.RepoDataRecord]) -> None:
        """Raise InputError if a record is from a channel on which no record has a timestamp."""
        for url, files in grouped((file.channel, file) for file in self._repodata).items():
            base = rattler.Channel(url).base_url.rstrip("/")
            taken = [record for record in records if record.url.rsplit("/", 2)[0] == base]
            are_undated = taken and not any(record.timestamp for record in taken)
            if are_undated and not any(b'timestamp"' in file.path.read_bytes() for file in files):
                raise no_upload_times(url, taken[0].file_name)


def _opened(file: Repodata) -> rattler.SparseRepoData:
    try:
        return rattler.SparseRepoData(rattler.Channel(file.channel), file.subdir, file.path)
    except (OSError, exceptions.IoError) as error:
        raise AccessError(f"{display(file.channel)}/{file.subdir}/repodata.json is not valid: {error}") from error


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
    """One channel less the `banned` packages, as a source of records for rattler. It loads each record once."""

    banned: frozenset[str] = frozenset()

    def __init__(self, sources: Sequence[rattler.SparseRepoData]) -> None:
        self._sources = {source.subdir: source for source in sources}

    async def fetch_package_records(self, platform: Any, name: rattler.PackageName) -> list[rattler.RepoDataRecord]:
        records = self._records(str(platform), name.normalized)
        if not any(text.startswith(f"{name.normalized}-") for text in self.banned):
            return records
        return [record for record in records if not _is_banned(record, self.banned)]

    def package_names(self, platform: Any) -> list[str]:
        source = self._sources.get(str(platform))
        return source.package_names() if source else []

    @cached_method
    def _records(self, subdir: str, name: str) -> list[rattler.RepoDataRecord]:
        source = self._sources.get(subdir)
        return source.load_records(rattler.PackageName.unchecked(name)) if source else []


def _record(record: rattler.RepoDataRecord) -> CondaRecord:
    sha256, md5 = (digest.hex() if digest else None for digest in (record.sha256, record.md5))
    name, version = record.name.normalized, split_conda_filename(record.file_name)[1]
    built = f"{record.timestamp:%Y-%m-%dT%H:%M:%SZ}" if record.timestamp else None
    return CondaRecord(name, version, escaped(record.url), sha256, md5, record.size, built, tuple(record.depends))
