"""The conda channels of one request: what they hold, and what conda would install from them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from abisolve.facts.store.codec import pack, unpack
from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.model.errors import AccessError, InputError
from abisolve.model.target import Platform, subdir_of
from abisolve.model.urls import display, local_path
from abisolve.packages.session import Session
from abisolve.solve.conda import repodata
from abisolve.solve.conda.condarc import Condarc
from abisolve.solve.conda.records import CondaRecord, CondaRequest
from abisolve.util.caching import cached_method

if TYPE_CHECKING:
    from abisolve.solve.conda.rattler_solver import Rattler


def virtual_packages(
    platform: Platform, cuda: str | None, stated: Mapping[str, str | None]
) -> tuple[tuple[str, str, str], ...]:
    """The name, version and build of `__glibc` and its like, for a target. `stated` versions win over the usual."""
    system = subdir_of(platform).partition("-")[0]
    by_system: dict[str, dict[str, str | None]] = {
        "linux": {"unix": "0", "linux": "5.10", "glibc": f"2.{platform.glibc}", "cuda": cuda},
        "osx": {"unix": "0", "osx": ".".join(platform.name.replace("-", "_").split("_")[1:3])},
        "win": {"win": "10", "cuda": cuda},
    }
    versions = {
        name: os.environ.get(f"CONDA_OVERRIDE_{name.upper()}", stated.get(name, usual))
        for name, usual in by_system[system].items()
    }
    found = [(f"__{name}", version, "0") for name, version in versions.items() if version]
    return (*found, ("__archspec", "1", platform.machine.lower().replace("amd64", "x86_64")))


class Channels:
    """The conda channels that a request searches, with their records."""

    def __init__(
        self, session: Session, names: Sequence[str], folder: Path, subdir: str, specs: Sequence[CondaSpec] = ()
    ) -> None:
        """The channels that `specs` name, as in `bioconda::samtools`, are searched after the others."""
        self._session = session
        self._folder = folder
        self._condarc = Condarc(self._default_alias)
        self.priority = self._condarc.priority
        names = [*self._condarc.chosen(names), *(spec.channel for spec in specs if spec.channel)]
        self.urls = list(dict.fromkeys(url for name in names for url in self._urls_of(name)))
        places = [(url, name) for url in self.urls for name in (subdir, "noarch")]
        fetched = session.lookups.map(lambda place: repodata.fetch(session.http, session.database, *place), places)
        self._repodata = [found for found in fetched if found]
        for url in self.urls:
            if all(found.channel != url for found in self._repodata):
                kind = InputError if local_path(url) else AccessError
                raise kind(f"{display(url)} is not a conda channel: it has no noarch/repodata.json")

    def solve(self, request: CondaRequest) -> list[CondaRecord]:
        """The packages that conda would install. The answer is cached for as long as the channels do not change."""
        request = request._replace(specs=tuple(map(self._with_url, request.specs)), priority=self.priority)
        subject = request._replace(banned=frozenset()), sorted(request.banned), [file.stamp for file in self._repodata]
        key = "conda:" + hashlib.sha256(repr((subject, self.urls, CondaRecord._fields)).encode()).hexdigest()
        if rows := unpack(self._session.database.get(key, "records")):
            return [CondaRecord(*row)._replace(depends=tuple(row[-1])) for row in rows]
        records = sorted(self._rattler.solve(request))
        self._session.database.put(key, [("records", pack(records))])
        return records

    @cached_method
    def matching(self, spec: CondaSpec) -> list[CondaRecord]:
        """The records that meet a spec, newest first."""
        return self._rattler.matching(self._with_url(spec))

    @cached_property
    def _rattler(self) -> Rattler:
        from abisolve.solve.conda.rattler_solver import Rattler  # slow to import, and a warm run needs none of it

        return Rattler(self._repodata, self._session.resources)

    def _urls_of(self, name: str) -> list[str]:
        """The URLs of a channel or a group. Their credentials are left with the HTTP client."""
        credentials = self._session.http.credentials
        return [credentials.take_token(credentials.take(url)) for url in self._condarc.urls(name, self._folder)]

    def _with_url(self, spec: CondaSpec) -> CondaSpec:
        """A spec such as `conda-forge::numpy`, with its channel as the records name it, which may be a mirror's URL."""
        if not spec.channel:
            return spec
        urls, rest = self._urls_of(spec.channel), spec.text.rpartition("::")[2]
        choices = [spec._replace(text=f"{url}::{rest}") for url in urls]
        if len(choices) > 1:  # of a group such as `defaults`, it is the first channel that has the package
            for url, choice in zip(urls, choices, strict=True):
                if any(record.url.startswith(f"{url}/") for record in self._rattler.matching(choice)):
                    return choice
        return choices[0]

    def _default_alias(self) -> str:
        """The `channel_alias` where none is set. It comes from rattler, and is cached to save importing that."""
        alias = unpack(self._session.database.get("conda:alias", "url"))
        if not isinstance(alias, str):
            from abisolve.solve.conda.rattler_solver import default_alias

            alias = default_alias()
            self._session.database.put("conda:alias", [("url", pack(alias))])
        return alias
