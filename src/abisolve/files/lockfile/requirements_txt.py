"""The lock as requirements.txt. docs/reference/formats.md describes it."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from abisolve.data.project_names import UNSAFE_FOR_PIP_COMPILE
from abisolve.files.inputs.requirements import logical_lines
from abisolve.files.lockfile.header import check_version, header_comments, read_headers
from abisolve.files.lockfile.lock_format import Choice, FileFormat, Writer, as_text
from abisolve.files.lockfile.note_syntax import asked_via, note_comments, notes_in, without_comments
from abisolve.files.lockfile.shared_entries import Member, shared_entries
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name, parse_version, split_filename
from abisolve.model.lock import Asked, Lock, LockedPin, LockEntry, StoredLock
from abisolve.model.request import Style
from abisolve.model.urls import filename_of

_PIN = re.compile(r"([\w.-]+)\s*(?:\[[^\]]*\])?\s*===?\s*([\w.+!-]+)(?=[\s;]|$)")
_REPOSITORY = re.compile(r"([\w.-]+)\S* @ \w+\+\w+://|-e \w+\+\w+://\S*[#&]egg=([\w.-]+)")
_ARCHIVE = re.compile(r"[^\s@]+\.(?:whl|tar\.gz|zip)(?=[\s#?;\[]|$)")
_MARKER = re.compile(r"(?:^[^@;]*;|;\s)\s*(.*?)(?:\s+--|$)")
_VIA = re.compile(r"# via(?: (.*)|((?:\s*\n\s*#   .*)+))")
_UNSAFE = re.compile(r"^# ([\w.-]+)$", re.MULTILINE)
_Hashes = Iterable[tuple[str, str]]  # each an algorithm and a digest


def render_text(locks: Sequence[Lock], *advice: str) -> str:
    """The pip side of each target's lock, as one requirements file. `advice` ends its header."""
    lines = header_comments(locks, *advice)
    if options := list(dict.fromkeys(line for lock in locks for line in lock.options)):
        lines += ["", *options, ""] if lines else [*options, ""]
    entries = _merged(locks) if len(locks) > 1 else [(entry, entry.hashes.items()) for entry in locks[0].wheels]
    for entry, hashes in entries:
        lines += _entry_lines(entry, hashes, locks[0].style)
    return as_text(lines)


def _merged(locks: Sequence[Lock]) -> Iterator[tuple[LockEntry, _Hashes]]:
    """The entries for several targets. A pin has the hash of each target's file, and of no other."""
    # With one hash anywhere in the file, pip wants one for every line.
    has_hashes = all(entry.hashes for lock in locks for entry in lock.wheels)
    for members, marker, notes, via in shared_entries(locks, _can_join):
        entry = max((member.entry for member in members), key=lambda entry: " @ " in entry.requirement)
        if marker and entry.requirement.startswith("-e "):
            advice = "pip takes no marker on an editable; write a pylock.toml"
            raise InputError(f"{entry.name} is editable on some targets only, and {advice}", entry.place)
        hashes = sorted({pair for member in members for pair in member.entry.hashes.items() if has_hashes})
        yield entry._replace(marker=marker, notes=notes, via=via), hashes


def _can_join(members: Sequence[Member]) -> bool:
    """Whether one line leads each target to the right file: they have the same line, or the very same file."""
    entries = [member.entry for member in members]
    # One target's extras would make the installer ask the others for packages that they do not have.
    if len({(re.split("==| @ ", entry.requirement)[0], entry.config_settings) for entry in entries}) > 1:
        return False
    return len({entry.requirement for entry in entries}) == 1 or len({entry.file for entry in entries}) == 1


def _entry_lines(entry: LockEntry, hashes: _Hashes, style: Style) -> list[str]:
    """One pin: its requirement and hashes, then who needs it as pip-compile writes that, then its notes."""
    first = entry.requirement + (f" ; {entry.marker}" if entry.marker else "")
    first += "".join(f" --config-settings={shlex.quote(setting)}" for setting in entry.config_settings)
    requirement = [first, *(f"    --hash={kind}:{digest}" for kind, digest in hashes)]
    lines = [f"{line} \\" for line in requirement[:-1]] + requirement[-1:]
    via = entry.via if style.annotation != "none" else ()
    if via and style.annotation == "line" and len(requirement) == 1:
        lines[-1] = f"{lines[-1]:24}  # via {', '.join(via)}"
    elif len(via) == 1 or (via and style.annotation == "line"):
        lines.append(f"    # via {', '.join(via)}")
    elif via:
        lines += ["    # via", *(f"    #   {source}" for source in via)]
    return lines + note_comments(entry.notes, "    ")


def read_pins(text: str) -> Iterator[LockedPin]:
    """The pins of an existing lock, with their notes. Lines that are not pins are passed over."""
    return (pin for pin, _ in _pins_with_lines(text))


def _pins_with_lines(text: str) -> Iterator[tuple[LockedPin, str]]:
    physical = text.splitlines()
    logical = list(logical_lines(text))
    ends = [number - 1 for number, _ in logical[1:]] + [len(physical)]
    for (number, line), end in zip(logical, ends, strict=False):
        pin, file = _PIN.match(line), _ARCHIVE.search(line)
        parts = (normal_name(pin[1]), pin[2]) if pin else split_filename(filename_of(file[0])) if file else None
        if repository := _REPOSITORY.match(line):
            parts = normal_name(repository[1] or repository[2]), "0"
        if parts and (repository or not line.startswith("-")) and (version := parse_version(parts[1])):
            hashes = frozenset(re.findall(r"--hash[= ]sha256:(\w{64})", line))
            notes, marker = notes_in(physical[number:end]), _MARKER.search(line)
            found = LockedPin(parts[0], str(version), notes=notes, hashes=hashes, marker=marker[1] if marker else "")
            yield found, "\n".join(physical[number - 1 : end])


def _asked(name: str, lines: str) -> list[Asked]:
    """Who asks for a pin, by its `via` comment."""
    via = _VIA.search(lines)
    return asked_via(name, filter(None, re.split(r", |\s*\n\s*#\s+", via[1] or via[2]))) if via else []


def read_requirements(name: object, text: str, choice: Choice | None = None) -> StoredLock:
    """A requirements file's pins, and its text for those who need its options too. It has no parts to choose from."""
    check_version(text, name)
    found = list(_pins_with_lines(text))
    asked = [item for pin, lines in found for item in _asked(pin.name, lines)]
    # pip-compile and uv end a file with the names of what they left out.
    omitted = _UNSAFE.findall(text.partition("# The following packages ")[2])
    for header in read_headers(text):
        omitted += header.values("--unsafe-package") or UNSAFE_FOR_PIP_COMPILE * ("--no-allow-unsafe" in header.words)
    pins = [pin for pin, _ in found]
    return StoredLock(pins, requirements=(str(name), text), asked=asked, omitted=set(map(normal_name, omitted)))


_WRITER = Writer(lambda locks, path: {path: render_text(locks)}, without_comments, "requirements.txt")
FORMAT = FileFormat("requirements", lambda path, text: True, read_requirements, _WRITER)
