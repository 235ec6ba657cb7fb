"""The header of a lock: its format number, its targets, and the command that made it.

A lock names its targets in full there, and by short labels in its notes. These spellings are part of the lock format,
so they never change. Messages use them too.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from abisolve.model.errors import InputError
from abisolve.model.lock import Header, Lock
from abisolve.model.target import Interpreter, Target
from abisolve.model.urls import without_credentials
from abisolve.util.grouping import grouped
from abisolve.util.text import parse_toml
from abisolve.util.words import listed

ONE_TARGET_FORMAT = 1
LOCK_FORMAT = 2  # of a lock for several targets
_FORMAT_NUMBER = re.compile(r"(?m)^# .*abisolve.*\(lock format (\d{1,9})\)")
_TARGET = re.compile(r"(\w+) (3\.\d+t?) on ([\w.-]+?)(?:, torch backend ([\w.]+?))?\.?")
_COMMENTS = re.compile(
    r"(?m)^# Locked by abisolve \(lock format \d+\) for "
    r"(?:these targets:\s*\n(?P<several>(?:# - .*\n)+)(?:# .*\n)*|(?P<one>.*?)\r?\n(?:# .*\n)?)"
    r"(?:#\s*\n# {4}(?P<command>.*))?"
)


def target_name(target: Target) -> str:
    """Such as `CPython 3.12 on win_amd64, torch backend cu126`."""
    return str(target.interpreter) + (f", torch backend {target.backend}" if target.backend else "")


def labels_of(interpreter: Interpreter) -> tuple[str, str, str]:
    """The labels that a note may name a target by: its platform, its Python, and both."""
    python = f"Python {str(interpreter).split()[1]}"
    return interpreter.platform.name, python, f"{python} on {interpreter.platform.name}"


def labels_for(positions: Collection[int], targets: Sequence[Target]) -> tuple[str, ...]:
    """The fewest labels that name the targets at some positions. There are none if that is all of them."""
    if len(set(positions)) == len(targets):
        return ()
    labels = [labels_of(target.interpreter) for target in targets]
    found, unnamed = [], set(positions)
    for kind in range(3):
        for label in dict.fromkeys(labels[at][kind] for at in sorted(unnamed)):
            named = {at for at, choices in enumerate(labels) if choices[kind] == label}
            if named.issubset(positions):
                found.append(label)
                unnamed -= named
    return tuple(found)


def each_once(lines_by_target: Sequence[Iterable[str]], targets: Sequence[Target]) -> tuple[str, ...]:
    """The lines of all targets, without repeats. One that only some have starts like `for win_amd64: `."""
    positions = grouped((line, position) for position, lines in enumerate(lines_by_target) for line in lines)
    labels = {line: labels_for(positions[line], targets) for line in positions}
    return tuple(f"for {listed(labels[line])}: {line}" if labels[line] else line for line in labels)


def command_of(lock: Lock) -> str:
    """The command for a lock's header, if it is to have one."""
    return without_credentials(lock.style.command or "") if lock.style.header else ""


def header_comments(locks: Sequence[Lock], *advice: str) -> list[str]:
    """The comment lines that a lock starts with."""
    first, targets = locks[0], [lock.target for lock in locks]
    # Several targets are named even under --no-header, since the markers hold for them alone.
    if len(locks) > 1:
        unchecked = [[f"links were not checked: {lock.unchecked}"] if lock.unchecked else [] for lock in locks]
        lines = [f"Locked by abisolve (lock format {LOCK_FORMAT}) for these targets:"]
        lines += [f"- {target_name(target)}" for target in targets]
        lines += [f"{line[0].upper()}{line[1:]}." for line in each_once(unchecked, targets)]
    # An empty lock has its header too, which tells it from a file that lost its contents.
    elif first.style.header or not first.assessment.versions:
        lines = [f"Locked by abisolve (lock format {ONE_TARGET_FORMAT}) for {target_name(first.target)}."]
        lines += [f"Links were not checked: {first.unchecked}."] if first.unchecked else []
    else:
        lines = []
    if command := command_of(first):
        lines += ["", f"   {command}", ""]
    return [f"# {line}".rstrip() for line in (*lines, *first.left_out, *advice)]


def check_version(text: str, name: object) -> None:
    """Raise InputError if the header gives a newer lock format than this release knows."""
    if (match := _FORMAT_NUMBER.search(text)) and int(match[1]) > LOCK_FORMAT:
        known = f"this abisolve reads up to {LOCK_FORMAT}"
        raise InputError(f"{name} has lock format {match[1]}, and {known}: upgrade abisolve")


def read_headers(text: str, name: object = "the lock") -> list[Header]:
    """Each target in the header of a lock that abisolve wrote. There are none in any other text."""
    targets, command = _targets_and_command(text)
    matches = list(map(_TARGET.fullmatch, targets))
    if len(targets) > 1 and None in matches:
        check_version(text, name)
        unread = targets[matches.index(None)]
        example = "CPython 3.12 on win_amd64"
        raise InputError(f"its header names {unread!r}, which is not a target such as {example}", str(name))
    return [Header(match[1], match[2], match[3], match[4], command) for match in matches if match]


def _targets_and_command(text: str) -> tuple[list[str], str]:
    """The names of the targets and the command, from a lock's first comments or from a pylock.toml's last table."""
    if comments := _COMMENTS.search(text):
        several = [line.removeprefix("# - ").strip() for line in (comments["several"] or "").splitlines()]
        return several or [comments["one"]], (comments["command"] or "").strip()
    if (start := text.find("\n[tool.abisolve]")) >= 0:
        with suppress(InputError, TypeError, AttributeError):
            table = parse_toml(text[start:], "the lock")["tool"]["abisolve"]
            return list(map(str, table.get("targets", [table.get("target")]))), str(table.get("command", ""))
    return [], ""
