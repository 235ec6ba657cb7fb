"""Moved to environment/building/. This stands until its last importer has followed."""

from importlib import import_module

from abisolve.index.sources import Sources
from abisolve.model.facts import Metadata
from abisolve.packages.source_metadata import tree_metadata


class SourceBuilder:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def tree(self, url: str, secret_url: str) -> tuple[Metadata, str | None]:
        build = import_module("abisolve.environment.building.built_metadata").build_metadata
        return tree_metadata(url, secret_url, lambda location, title: build(self._sources, location, title))
