"""Read how a wheel was built from its version files, build manifests and checks at import. None is run."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from abisolve.data.project_names import RECORDED_FRAMEWORKS
from abisolve.facts.extract.package_contents import Contents
from abisolve.facts.extract.syntax import nodes, parse_source, parse_statements
from abisolve.facts.extract.syntax.nodes import Node, last_name, walk
from abisolve.model.facts import MAX_SOURCE_BYTES

_BUILD_FILES = re.compile(
    r"[^/]+/(?:__init__\.py|\w*(?:version|build)\w*\.py|\w*(?:lib|build|version)\w*\.json|_?extension(?:/\w+)?\.py)"
)
_NUMBER = re.compile(r"\d+\.\d+[\w.+]*")
_LABEL = re.compile(r"""(?m)^__version__\b[^=\n]*=\s*['"][^'"+]*\+([\w.]+)['"]""")
_BUILT_WITH = re.compile(
    rf"(?im)^_*(?:built?_(?:with_)?)?(?:py)?({'|'.join(RECORDED_FRAMEWORKS)})_version_*"
    r"""\s*(?::[^=\n]*)?=\s*['"](\d+\.\d+[^'"]*)['"]"""
)


class BuildRecord(NamedTuple):
    """What a wheel's files say about how it was built."""

    label: str = ""  # the local version in its `__version__`, which PyPI does not allow in its name
    built_for: Mapping[str, Sequence[str]] = {}  # the versions of each framework
    below: Mapping[str, str] = {}  # the first version of each framework that it refuses
    cuda_check: str = ""  # `major` or `minor`: what it compares with the framework's CUDA version at import


def extract(contents: Contents) -> BuildRecord:
    """Read a wheel's version files, build manifests and import-time checks."""
    package_version = contents.package.version.partition("+")[0]
    sizes = contents.files.file_sizes().items()
    files = contents.files.read_files(p for p, size in sizes if size <= MAX_SOURCE_BYTES and _BUILD_FILES.fullmatch(p))
    label, check = "", ""
    built: dict[str, list[str]] = defaultdict(list)
    below: dict[str, str] = {}
    for path, data in files:
        name, text = path.rpartition("/")[2], data.decode("utf-8", "replace")
        if name.endswith(".json"):
            for project, version in _from_json(text):
                built[project].append(version)
        elif "version" in name or "build" in name:
            label = label or next(iter(_LABEL.findall(text)), "")
            for project, version in _BUILT_WITH.findall(text):
                built[project.lower()].append(version)
        elif "compatible" in text or "CUDA" in text:
            for node in walk(parse_source(data) or parse_statements(data, rb"(?i)compatible|CUDA")):
                for project, version in _from_table(node, package_version):
                    built[project].append(version)
                below.update(_from_version_check(node))
                check = check or _cuda_check(node)
    return BuildRecord(label, dict(built), below, check)


def _from_json(text: str) -> Iterator[tuple[str, str]]:
    """Each framework and its version in a manifest. xformers has {"version": {"torch": "2.8.0+cu128"}}."""
    try:
        table = json.loads(text)["version"]
        yield from ((name, table[name]) for name in RECORDED_FRAMEWORKS if _NUMBER.fullmatch(table.get(name, "")))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return


def _strings(node: Node) -> list[str]:
    return nodes.strings(walk([node]))


def _from_table(node: Node, package_version: str) -> Iterator[tuple[str, str]]:
    """Each framework and version that a table of compatible versions pairs with this release.

    torchao lists pairs of its own version and torch's, and loads its extension for no other pair.
    """
    if isinstance(node, nodes.Assignment) and isinstance(node.value, nodes.Collection):
        name = last_name(node.targets[0]).lower()
        project = next((project for project in RECORDED_FRAMEWORKS if project in name), None)
        if project and "compatible" in name:
            for pair in map(_strings, node.value.parts):
                if len(pair) == 2 and pair[0] == package_version and _NUMBER.fullmatch(pair[1]):
                    yield project, pair[1]


def _from_version_check(node: Node) -> Iterator[tuple[str, str]]:
    """Each framework, with the first version that the code refuses.

    The form is `if torch.__version__ >= "2.9":` over a message that calls this version incompatible.
    """
    if isinstance(node, nodes.If) and any("incompatible" in text for step in node.body[:1] for text in _strings(step)):
        for test in walk([node.test]):
            if isinstance(test, nodes.Comparison) and test.operator == ">=":
                names = set(map(last_name, walk([test.left])))
                limits = [text for text in _strings(test.right) if _NUMBER.fullmatch(text)]
                if "__version__" in names and limits:
                    yield from ((project, limits[0]) for project in RECORDED_FRAMEWORKS if project in names)


def _cuda_check(node: Node) -> str:
    """`major` or `minor` if this statement compares that much of two CUDA versions and raises. Else empty."""
    match node:
        case nodes.If(test=nodes.Comparison(left=left, operator="!="), body=[nodes.Raise() as failure, *_]):
            if "different CUDA" in " ".join(_strings(failure)):
                return "major" if isinstance(left, nodes.Name) and "major" in left.name else "minor"
    return ""
