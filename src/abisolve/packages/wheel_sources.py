"""The places other than indexes where wheels are looked for. A new one is a function in `WHEEL_SOURCES`.

Each names pages or folders of links. Their files are candidates beside those of the indexes, and are filtered, judged
and cached in the same way. A lock pins a file by its URL if pip would not find it. A page that is named
must exist. A project that the user has tied to one index is looked for nowhere else.

These pages are read before a solve starts. Those of `--prebuilt` depend on the torch that is tried: see publishers.py.
"""

from collections.abc import Callable

from abisolve.index.finder import LinkPages
from abisolve.index.sources import Sources
from abisolve.model.target import Target
from abisolve.packages.session import Session

WheelSource = Callable[[Session, Sources, Target], LinkPages]


def find_links(session: Session, sources: Sources, target: Target) -> LinkPages:
    """The user's `--find-links`, which are searched for every project."""
    urls = [session.http.location(option.value) for option in sources.find_links]
    return lambda project: urls


WHEEL_SOURCES: list[WheelSource] = [find_links]  # of two equal files, the one from the earlier source wins
