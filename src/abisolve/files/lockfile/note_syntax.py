"""The spelling of the notes in a lock. It is part of the lock format, so it never changes."""

import re
from collections.abc import Iterable

from abisolve.model.filenames import normal_name
from abisolve.model.lock import Asked, Note, NoteKind

COMMENT = "# abisolve: "
_SPELLINGS = {
    NoteKind.HELD_ON_A_GUESS: "held by {subject}, on a guess: {text}",
    NoteKind.HELD: "held by {subject}: {text}",
    NoteKind.LOST: "lost: {subject}: {text}",
    NoteKind.COMMIT: "commit {subject} of {text}",
    NoteKind.UNDECLARED: "imported by {subject}: {text}",
    NoteKind.BUILT: "built in {subject}: {text}",
    NoteKind.TAKEN_FROM_CONDA: "taken from conda, {text}",
    NoteKind.BUILT_BY_CONDA: "conda's build, {text}",
    NoteKind.PREBUILT: "prebuilt, from {text}",
    NoteKind.SHARED: "shared with other targets: not {subject}, {text}",
    NoteKind.FORKED: "differs by target: not {subject}: {text}",
    NoteKind.OTHER: "{text}",
}
_LABELS = re.compile(r"\[([\w., -]+)\] ")


def spell_note(note: Note) -> str:
    """A note as the line of text that a lock holds."""
    labels = f"[{', '.join(note.labels)}] " if note.labels else ""
    return labels + _SPELLINGS[note.kind].format(subject=note.subject, text=note.text)


def parse_note(line: str) -> Note:
    """The note that a line of text stands for; the reverse of `spell_note`."""
    if labels := _LABELS.match(line):
        return parse_note(line[labels.end() :])._replace(labels=tuple(labels[1].split(", ")))
    for kind, spelling in _SPELLINGS.items():
        if match := re.fullmatch(spelling.format(subject="(?P<subject>(?:(?!: ).)+?)", text="(?P<text>.*)"), line):
            return Note(match["text"], kind, match.groupdict().get("subject", ""))
    return Note(line)


def built_note(folder: str, source: str, against: Iterable[str]) -> Note:
    """The note on a wheel that abisolve compiled. Each of `against` is a name and a version."""
    return Note(", against ".join(filter(None, [f"from {source}", ", ".join(against)])), NoteKind.BUILT, folder)


def built_against(note: Note) -> dict[str, str]:
    """The version of each project that a `built_note` names."""
    return dict(re.findall(r"([\w.-]+) ([^\s,]+)", note.text.partition(", against ")[2]))


def note_comments(notes: Iterable[Note], indent: str = "") -> list[str]:
    """The lines for some notes, in a lock that has them as comments."""
    return [indent + COMMENT + spell_note(note) for note in notes]


def notes_in(lines: Iterable[str]) -> list[Note]:
    """The notes among some lines of a lock; the reverse of `note_comments`."""
    return [parse_note(line.removeprefix(COMMENT)) for line in map(str.strip, lines) if line.startswith(COMMENT)]


def asked_via(name: str, via: Iterable[str]) -> list[Asked]:
    """Who asks for a package, by the items of its `via`: other packages, or the user's files. A constraint does not."""
    items = (item for item in via if not re.match(r"-c |--|(?:constraint|override)\S* \(|tool\.poetry ", item))
    return [Asked(normal_name(item) if re.fullmatch(r"[\w.-]+", item) else "", name) for item in items]


def without_comments(text: str) -> list[str]:
    """The lines of a lock without its header and its notes."""
    return [line for line in text.splitlines() if line and not line.startswith("#") and COMMENT not in line]
