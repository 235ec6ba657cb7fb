"""The extras and groups within a lock, and which of them are judged together."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.remarks import Notice, Remark
from abisolve.util.words import listed

Part = tuple[str, str]  # `extra` or `group`, and a normalised name


class Parts(NamedTuple):
    """What can be chosen within a lock. The names are normalised."""

    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    default_groups: Sequence[str] = ()  # those that the lock's own tool installs unasked
    conflicts: Sequence[Collection[Part]] = ()  # no two of one collection are ever installed together
    group_word: str = "group"  # what the lock's own tool calls a group
    base: str = ""  # the group that is the project's own dependencies, and is always there


class Wanted(NamedTuple):
    """The extras and groups that a request names."""

    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    all_extras: bool = False
    all_groups: bool = False


EVERYTHING = Wanted(all_extras=True, all_groups=True)


class Combination(NamedTuple):
    """Extras and groups that can be installed in one environment."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    own: tuple[str, ...] = ()  # those of both that tell it from the other combinations
    variant: tuple[str, ...] = ()  # the keys of one `Variant`, where the lock has several for these


def combinations(parts: Parts, wanted: Wanted, name: object) -> list[Combination]:
    """Combinations that together cover all that is wanted. There is one unless some of it conflicts."""
    chosen = _chosen(parts, wanted, name)
    found: list[list[Part]] = []
    while not found or not all(any(part in parts for parts in found) for part in chosen):
        together: list[Part] = []
        for part in sorted(chosen, key=lambda part: any(part in parts for parts in found)):
            if not any(part in rivals and other in rivals for rivals in parts.conflicts for other in together):
                together.append(part)
        found.append(together)
    return [
        Combination(
            _names(together, "extra"),
            _names(together, "group"),
            tuple(part[1] for part in together if not all(part in other for other in found)),
        )
        for together in found
    ]


def left_out(parts: Parts, wanted: Wanted, name: object) -> list[Remark]:
    """A notice on the extras that were not chosen, and one on the groups."""
    chosen = _chosen(parts, wanted, name)
    kinds = ("extra", "extra", parts.extras), ("group", parts.group_word, parts.groups)
    return [
        Notice.NOT_CHOSEN(word=word, names=others, flag=kind)
        for kind, word, offered in kinds
        if (others := tuple(own for own in offered if (kind, own) not in (*chosen, ("group", parts.base))))
    ]


def _chosen(parts: Parts, wanted: Wanted, name: object) -> list[Part]:
    extras = _known(wanted.extras, parts.extras, "extra", name)
    groups = _known(wanted.groups, parts.groups, parts.group_word, name)
    return [
        *(("extra", own) for own in (parts.extras if wanted.all_extras else extras)),
        *(("group", own) for own in (parts.groups if wanted.all_groups else groups or parts.default_groups)),
    ]


def _known(texts: Sequence[str], offered: Sequence[str], word: str, name: object) -> list[str]:
    """The names that an option gives. Raise InputError for one that the lock lacks."""
    names = list(dict.fromkeys(normal_name(own.strip()) for text in texts for own in text.split(",")))
    if unknown := [own for own in names if own not in offered]:
        has = f"it has {listed(offered)}" if offered else "it has none"
        raise InputError(f"{name} has no {word} named {listed(unknown, 'or')}; {has}")
    return names


def _names(parts: Sequence[Part], kind: str) -> tuple[str, ...]:
    return tuple(sorted(name for own, name in parts if own == kind))
