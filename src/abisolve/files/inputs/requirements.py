"""Read pip's requirements files."""

import logging
import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

from packaging.markers import InvalidMarker
from packaging.requirements import InvalidRequirement, Requirement

from abisolve.index.sources import Option, Route
from abisolve.model.errors import InputError
from abisolve.model.filenames import SDIST_SUFFIXES
from abisolve.model.metadata_overrides import Amendments
from abisolve.model.urls import display, is_url, local_path, with_slashes, without_credentials
from abisolve.util.text import read_text

MAX_INCLUDE_DEPTH = 32
MAX_FILES = 1000
UNNAMED = "unnamed"  # stands for the name of a path or URL until that has been read
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_OPTIONS_START = re.compile(r"(?:^|\s)(?=--?[A-Za-z])")
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
}
_WITH_VALUE = (
    *_SHORT.values(),
    "--extra-index-url",
    "--trusted-host",
    "--only-binary",
    "--no-binary",
    "--all-releases",
    "--only-final",
    "--hash",
    "--use-feature",
)
_SWITCHES = ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes")
_NAMES_REQUIREMENTS = ("--requirement", "--constraint", "--editable")


class RequirementLine(NamedTuple):
    """One requirement, with its options and its `place`: the file and line where it was written."""

    requirement: Requirement
    place: str
    via: str  # the file as a lock's notes name it
    hashes: frozenset[str] = frozenset()
    editable: bool = False
    written: str | None = None  # its path or URL as the user spelt it, with variables unexpanded
    config_settings: tuple[str, ...] = ()
    other_hashes: frozenset[str] = frozenset()  # as `sha512:digest`; indexes give none, so only an install checks them


@dataclass
class RequirementsFile:
    """All that some requirements files and project files say, taken together."""

    requirements: list[RequirementLine] = field(default_factory=list)
    constraints: list[RequirementLine] = field(default_factory=list)
    overrides: list[RequirementLine] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    amendments: Amendments = field(default_factory=Amendments)
    paths: list[str] = field(default_factory=list)  # of the local files that were read

    def extend(self, other: "RequirementsFile") -> None:
        """Add all that another says."""
        for name in ("requirements", "constraints", "overrides", "options", "routes", "paths"):
            getattr(self, name).extend(getattr(other, name))
        self.amendments = other.amendments if any(other.amendments) else self.amendments


class RequirementsReader:
    """Reads any number of files, and those that they include, into its `result`. `fetch` reads a URL."""

    def __init__(self, fetch: Callable[[str], str], result: RequirementsFile | None = None) -> None:
        self.result = result or RequirementsFile()
        self.fetch = fetch
        self._open: list[str] = []
        self._count = 0

    def read(self, location: str, *, constraints: bool = False, place: str | None = None) -> None:
        """Read the file at a path or a URL. `place` is the line that includes it."""
        name = display(location) if is_url(location) else with_slashes(os.path.normpath(location))
        identity = location if is_url(location) else os.path.realpath(location.replace("\0", ""))
        self._count += 1
        if identity in self._open:
            raise InputError(f"{name} includes itself", place)
        if len(self._open) >= MAX_INCLUDE_DEPTH or self._count > MAX_FILES:
            raise InputError(f"includes go beyond the limit of {MAX_INCLUDE_DEPTH} deep or {MAX_FILES} files", place)
        try:
            text = self.fetch(location) if is_url(location) else read_text(Path(location))
        except InputError as error:
            raise InputError(str(error), place) from error
        self.result.paths.append(str(local_path(identity) or identity))
        self._open.append(identity)
        self.parse(text, name, location, constraints=constraints)
        self._open.pop()

    def parse(self, text: str, name: str, location: str = "", *, constraints: bool = False, first: int = 1) -> None:
        """Read a text that messages call `name`, and that starts at line `first`.

        The files that it includes are looked for beside `location`.
        """
        for number, written in logical_lines(text):
            place = f"{name}:{number + first - 1}"
            _check_decoded(written, place)
            line = _expanded(written)
            start = _OPTIONS_START.search(line)
            head, tail = (line[: start.start()].strip(), line[start.end() :]) if start else (line, "")
            hashes = set()
            options = list(_options(tail, place))
            settings = tuple(value for option, value in options if option == "--config-settings")
            names = [option for option, _ in options]
            has_requirement = bool(head) or any(option in _NAMES_REQUIREMENTS for option in names)
            for option, value in options:
                if option == "--hash":
                    hashes.add(_hash(value, place))
                elif option == "--config-settings":
                    if not head and "--editable" not in names:
                        _warn_ignored(option, "it must follow a requirement", place)
                elif has_requirement and option not in _NAMES_REQUIREMENTS:
                    _warn_ignored(option, "it must stand on a line of its own", place)
                elif head:
                    raise InputError(f"{option} must stand on a line of its own", place)
                elif option in ("--requirement", "--constraint"):
                    self.read(_beside(location, value), constraints=option == "--constraint", place=place)
                elif option == "--editable":
                    editable = parse_line(value, place, written, editable=True)
                    self._add(editable._replace(config_settings=settings), name, constraints)
                else:
                    if option == "--find-links" and os.path.exists(beside := _beside(location, value)):
                        value = beside
                    self.result.options.append(Option(option, value, _as_written(value, written)))
            if head:
                others = frozenset(text for text in hashes if ":" in text)
                parsed = parse_line(head, place, written)._replace(config_settings=settings)
                self._add(parsed._replace(hashes=frozenset(hashes - others), other_hashes=others), name, constraints)
            elif hashes:
                raise InputError("--hash has no requirement before it; is a `\\` missing on the line above?", place)

    def _add(self, line: RequirementLine, name: str, constraint: bool) -> None:
        if constraint:
            # Another lock often serves as constraints, and pip-compile writes extras and editables into its locks.
            line.requirement.extras = set()
            if line.editable:
                return
        lines = self.result.constraints if constraint else self.result.requirements
        lines.append(line._replace(via=f"{'-c' if constraint else '-r'} {name}"))


def _warn_ignored(option: str, advice: str, place: str) -> None:
    logging.getLogger(__name__).warning("%s: %s is ignored, as pip ignores it; %s", place, option, advice)


def _check_decoded(text: str, place: str) -> None:
    """Raise InputError if a byte could not be decoded. In a marker or a path it would be no syntax error."""
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise InputError("it has a byte that is not valid text; save the file as UTF-8", place)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number. Continued lines are joined and then comments dropped, as pip does."""
    parts: list[str] = []
    first = 0
    for number, line in enumerate([*text.splitlines(), ""], 1):
        first = first if parts else number
        is_comment = line.lstrip().startswith("#")
        if line.rstrip(" \t").endswith("\\") and not is_comment:
            parts.append(line.rstrip(" \t").removesuffix("\\"))
            continue
        joined = "".join([*parts, " " if is_comment else "", line])
        parts = []
        # Text pasted from a web page or a document brings these along.
        if joined := _COMMENT.sub("", joined.replace("\xa0", " ").replace("\ufeff", "").replace("\u200b", "")).strip():
            yield first, joined


def _expanded(text: str) -> str:
    """A text with each `${VARIABLE}` that is set replaced by its value."""
    return _VARIABLE.sub(lambda match: os.environ.get(match[1]) or match[0], text)


def _as_written(value: str, line: str) -> str:
    """The word that expands to a value. A lock repeats `${TOKEN}`, and never the token."""
    if "${" not in line:
        return without_credentials(value)
    for word in re.findall(r"[^\s\"';]+", line):
        for spelling in (word, word.partition("=")[2], word.partition("@")[2], word[2:]):
            if value in (_expanded(spelling), with_slashes(_expanded(spelling))):
                return re.sub(r"(?<=://)(?![^/]*\$\{\w+\}@)[^/]*@", "", with_slashes(spelling))
    return without_credentials(value)


def _beside(location: str, name: str) -> str:
    """A path or a URL, taken as relative to the file at `location`."""
    if is_url(name):
        return name
    if is_url(location):
        return urljoin(location, name)
    return with_slashes(os.path.join(os.path.dirname(location), os.path.expanduser(name)))


def _options(text: str, place: str) -> Iterator[tuple[str, str]]:
    """Each option with its value, under its long name. As in pip, a name may be abbreviated."""
    try:
        words = _words(text)
    except ValueError as error:
        raise InputError(str(error).lower(), place) from error
    words.reverse()
    while words:
        word = words.pop()
        name, equals, value = word.partition("=")
        if word[:2] in _SHORT:
            name, value = _SHORT[word[:2]], word[2:]
        known = [option for option in (*_WITH_VALUE, *_SWITCHES) if len(name) > 2 and option.startswith(name)]
        if name not in known and len(known) != 1:
            raise InputError(f"{without_credentials(name)} is not an option that abisolve supports here", place)
        name = name if name in known else known[0]
        if name in _WITH_VALUE and not value:
            if equals or not words:
                raise InputError(f"{name} needs a value", place)
            value = words.pop()
        yield name, value if name == "--config-settings" or is_url(value) else with_slashes(value)


def _words(text: str) -> list[str]:
    """The words of some options, as a POSIX shell splits them. On Windows a backslash is part of a path."""
    if not re.search("[\"'\\\\]", text):
        return text.split()
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if os.sep == "\\" else "\\"
    return list(lexer)


def _hash(text: str, place: str) -> str:
    """The digest of a sha256, and any other hash with its algorithm."""
    algorithm, _, digest = text.lower().partition(":")
    length = {"sha256": 64, "sha384": 96, "sha512": 128}.get(algorithm)
    if len(digest) != length or not re.fullmatch("[0-9a-f]+", digest):
        raise InputError(f"--hash={text} is not of the form sha256:<64 hexadecimal digits>", place)
    return digest if algorithm == "sha256" else text.lower()


def parse_line(text: str, place: str, written: str = "", *, editable: bool = False) -> RequirementLine:
    """A PEP 508 requirement, or a bare path or URL with extras and a marker."""
    _check_decoded(text, place)
    target, *marker = re.split(r";\s" if is_url(text) else ";", text, maxsplit=1)
    target = with_slashes(target.strip())
    match = re.fullmatch(r"(.+?)(\[[^\[\]]*\])?", target)
    location, extras = (match[1], match[2] or "") if match else ("", "")
    is_named = bool(re.match(r"[\w.-]+\s*(\[[^\]]*\])?\s*@", target))
    is_place = is_url(location) or location.startswith((".", "~")) or "/" in location
    try:
        if not is_named and (editable or is_place or location.endswith((".whl", *SDIST_SUFFIXES))):
            egg = re.search(r"[#&]egg=([\w.-]+)(\[[^\]]*\])?", location)
            head = f"{egg[1]}{egg[2] or extras}" if egg else UNNAMED + extras
            requirement = Requirement("; ".join([head, *marker]))
            requirement.url = location
        else:
            requirement = Requirement(text)
            requirement.url = requirement.url and with_slashes(requirement.url)
    except (InvalidRequirement, InvalidMarker, RecursionError) as error:
        raise InputError(_complaint(text, str(error)), place) from None
    spelt = _as_written(requirement.url, written) if requirement.url else None
    return RequirementLine(requirement, place, "", editable=editable, written=spelt)


def _complaint(text: str, message: str) -> str:
    """The message for a malformed requirement. It quotes none that is long or holds credentials."""
    cause, _, pointer = message.partition("\n")
    cause = cause[:1].lower() + cause[1:]
    if re.fullmatch(r"[\w.\[\],-]+\s*(=|\s)\s*\d[\w.*+]*(=\S+)?", text):
        cause = "a version is pinned with `==`"
    if without_credentials(text) != text or len(text) > 200:
        return f"malformed requirement: {cause}"
    return f"malformed requirement {text!r}: {cause}" + (f"\n{pointer}" if pointer else "")
