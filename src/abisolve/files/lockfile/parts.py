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
    default_groups: Sequence[str] = ()  # those that the lock's tool installs unasked
    conflicts: Sequence[Collection[Part]] = ()  # no two of one collection are ever installed together
    group_word: str = "group"  # what the lock's tool calls a group
    base: str = ""  # the group that is the project's plain dependencies, and is always there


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
    label: tuple[str, ...] = ()  # its extras and groups that some other combination lacks
    variant: tuple[str, ...] = ()  # the keys of one `Variant`, where the lock has several for these


def combinations(parts: Parts, wanted: Wanted, lock_name: object) -> list[Combination]:
    """Combinations that together cover all that is wanted. There is one unless some of it conflicts."""
    chosen = _chosen(parts, wanted, lock_name)
    found: list[list[Part]] = []
    covered: set[Part] = set()
    while not found or not covered.issuperset(chosen):
        # Each round takes all that fits together, and starts with what no earlier round had room for.
        together: list[Part] = []
        for part in sorted(chosen, key=covered.__contains__):
            if not any(part in rivals and other in rivals for rivals in parts.conflicts for other in together):
                together.append(part)
        found.append(together)
        covered.update(together)
    return [
        Combination(
            _names(together, "extra"),
            _names(together, "group"),
            tuple(part[1] for part in together if not all(part in other for other in found)),
        )
        for together in found
    ]


def left_out(parts: Parts, wanted: Wanted, lock_name: object) -> list[Remark]:
    """A notice on the extras that were not chosen, and one on the groups."""
    chosen = _chosen(parts, wanted, lock_name)
    kinds = ("extra", "extra", parts.extras), ("group", parts.group_word, parts.groups)
    return [
        Notice.NOT_CHOSEN(word=word, names=others, flag=kind)
        for kind, word, offered in kinds
        if (others := tuple(one for one in offered if (kind, one) not in (*chosen, ("group", parts.base))))
    ]


def _chosen(parts: Parts, wanted: Wanted, lock_name: object) -> list[Part]:
    extras = _known(wanted.extras, parts.extras, "extra", lock_name)
    groups = _known(wanted.groups, parts.groups, parts.group_word, lock_name)
    return [
        *(("extra", extra) for extra in (parts.extras if wanted.all_extras else extras)),
        *(("group", group) for group in (parts.groups if wanted.all_groups else groups or parts.default_groups)),
    ]


def _known(texts: Sequence[str], offered: Sequence[str], word: str, lock_name: object) -> list[str]:
    """The names that an option gives. Raise InputError for one that the lock lacks."""
    names = list(dict.fromkeys(normal_name(word.strip()) for text in texts for word in text.split(",")))
    if unknown := [one for one in names if one not in offered]:
        has = f"it has {listed(offered)}" if offered else "it has none"
        raise InputError(f"{lock_name} has no {word} named {listed(unknown, 'or')}; {has}")
    return names


def _names(parts: Sequence[Part], kind: str) -> tuple[str, ...]:
    return tuple(sorted(name for part_kind, name in parts if part_kind == kind))
