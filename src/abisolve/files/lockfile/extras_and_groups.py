"""The extras and groups within a lock, and which of them are judged together."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.remarks import Notice, Remark
from abisolve.model.request import CheckRequest
from abisolve.util.words import listed

Part = tuple[str, str]  # `extra` or `group`, and a normalised name


class Combination(NamedTuple):
    """Extras and groups that can be installed in one environment."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    label: tuple[str, ...] = ()  # its extras and groups that some other combination lacks
    variant: tuple[str, ...] = ()  # the keys of one `Variant`, where the lock has several for these


class Parts(NamedTuple):
    """What can be chosen within a lock. The names are normalised."""

    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    default_groups: Sequence[str] = ()  # those that the lock's tool installs unasked
    conflicts: Sequence[Collection[Part]] = ()  # no two of one collection are ever installed together
    group_word: str = "group"  # what the lock's tool calls a group
    base: str = ""  # the group that is the project's plain dependencies, and is always there

    def chosen(self, request: CheckRequest, lock_name: object) -> list[Part]:
        """The extras and groups that a request asks for. Raise InputError for one that the lock lacks."""

        def named(texts: Sequence[str], offered: Sequence[str], word: str) -> list[str]:
            names = list(dict.fromkeys(normal_name(name.strip()) for text in texts for name in text.split(",")))
            if unknown := [name for name in names if name not in offered]:
                has = f"it has {listed(offered)}" if offered else "it has none"
                raise InputError(f"{lock_name} has no {word} named {listed(unknown, 'or')}; {has}")
            return names

        extras = named(request.extras, self.extras, "extra")
        groups = named(request.groups, self.groups, self.group_word) or self.default_groups
        return _parts(self.extras if request.all_extras else extras, self.groups if request.all_groups else groups)

    def combinations(self, chosen: Sequence[Part] | None = None) -> Iterator[Combination]:
        """Combinations that together cover the chosen parts, or else all. There is one unless some conflict."""
        chosen = _parts(self.extras, self.groups) if chosen is None else chosen
        found: list[list[Part]] = []
        covered: set[Part] = set()
        while not found or not covered.issuperset(chosen):
            # Each round takes all that fits together, and starts with what no earlier round had room for.
            together: list[Part] = []
            for part in sorted(chosen, key=covered.__contains__):
                if not any(part in rivals and other in rivals for rivals in self.conflicts for other in together):
                    together.append(part)
            found.append(together)
            covered.update(together)
        common = covered.intersection(*found)
        for together in found:
            extras = tuple(sorted(name for kind, name in together if kind == "extra"))
            groups = tuple(sorted(name for kind, name in together if kind == "group"))
            yield Combination(extras, groups, tuple(name for kind, name in together if (kind, name) not in common))

    def left_out(self, chosen: Collection[Part]) -> Iterator[Remark]:
        """A notice on the extras that were not chosen, and one on the groups."""
        present = {*chosen, ("group", self.base)}
        for kind, word, offered in ("extra", "extra", self.extras), ("group", self.group_word, self.groups):
            if others := tuple(name for name in offered if (kind, name) not in present):
                yield Notice.NOT_CHOSEN(word=word, names=others, flag=kind)


def _parts(extras: Sequence[str], groups: Sequence[str]) -> list[Part]:
    return [("extra", name) for name in extras] + [("group", name) for name in groups]
