"""What is known of an sdist, a folder or a repository before it is compiled."""

from typing import NamedTuple

from abisolve.model.facts import Metadata
from abisolve.model.remarks import Remark


class SourceDescription(NamedTuple):
    """What a source's files say of it. Nothing is run to learn this."""

    name: str  # normalised, or empty if only a build would tell
    stated: Metadata | None
    is_binding: bool  # a standard obliges its build to give the same metadata
    is_recent: bool  # its PKG-INFO is of version 2.2 or later, which uv takes as stated in any case
    build_requires: tuple[str, ...]  # as pyproject.toml or a literal `setup_requires` has them
    imports: tuple[str, ...]  # the top-level modules that its setup.py imports anywhere
    sure_imports: tuple[str, ...]  # those of them that it imports under no condition
    asks_for_platform: bool  # its setup.py looks at the system that it runs on


class SourceMetadata(NamedTuple):
    """The metadata that a solve uses for a source, and how far it can be trusted."""

    metadata: Metadata
    commit: str | None = None  # of a repository
    frameworks: tuple[str, ...] = ()  # those that its build declares or imports
    doubt: Remark | None = None  # a `Stated`: why a build on the target may give other requirements
