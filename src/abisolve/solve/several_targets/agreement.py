"""The search for one version of each project on all targets. It knows of a target only what `Member` gives.

A fork is a project whose version differs between the targets that have it. Each target is first solved alone. To end
a fork, every target is limited to the versions up to the lowest one that was taken, or else to those above it, and is
solved again. Both halves are tried, so the search misses no common version. It never trades one fork for another.
Where a fork cannot end, the targets of neighbouring versions are joined in the same way, so that it has the fewest.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from abisolve.solve.limits import Release
from abisolve.util.grouping import grouped

Releases = Mapping[str, Release]
Allowed = Mapping[str, frozenset[Release]]  # all that some projects may take, if they are needed

MAX_SOLVES = 60  # for each target, to end one fork


class Member(Protocol):
    """One target, as the search sees it."""

    pins: Releases  # those of an earlier lock that stay if they can

    def releases(self, limits: Allowed) -> Releases | None:
        """The best solution within some limits, or None if there is none."""

    def offers(self, name: str, limits: Allowed) -> Collection[Release]:
        """The releases that could stand for the one that a project has in the solution within some limits."""


class NoAgreement(Exception):
    """Targets with the same markers, which must have the same versions, have none in common."""

    def __init__(self, name: str, positions: Sequence[int], gave_up: bool) -> None:
        self.name, self.positions, self.gave_up = name, positions, gave_up


class _Choice(NamedTuple):
    """One target's solution, and the limits that it was found under. `allowed` are those that it is under now."""

    releases: Releases
    found_under: Allowed
    allowed: Allowed


class _Tie(NamedTuple):
    """A project that must have one version on the targets at some positions."""

    name: str
    positions: Sequence[int]


class _OutOfSolves(Exception):
    pass


_State = Sequence[_Choice]


def agree(
    members: Sequence[Member], look_alikes: Sequence[Sequence[int]], order: Sequence[str], upgraded: Collection[str]
) -> tuple[list[Allowed], list[str]]:
    """Each target's limits, under which no more projects fork than must, and the forks on which the search gave up.

    In `order`, a project comes before those that it needs.
    """
    return _Search(members, look_alikes, {name: rank for rank, name in enumerate(order)}, upgraded).run()


@dataclass
class _Search:
    members: Sequence[Member]
    look_alikes: Sequence[Sequence[int]]
    ranks: Mapping[str, int]
    upgraded: Collection[str]

    def __post_init__(self) -> None:
        self._alone: _State = [_Choice(member.releases({}) or {}, {}, {}) for member in self.members]
        self._solves = 0  # how many are left

    def run(self) -> tuple[list[Allowed], list[str]]:
        state, tried, unsettled = self._start(), set(), []
        while name := next((name for name in self._forks(state) if name not in tried), None):
            tried.add(name)
            if self._was_forked(name, state):
                continue
            try:
                state = self._without_fork(name, state) or state
            except _OutOfSolves:
                unsettled.append(name)
        state = self._with_fewer_versions(state)
        forks = self._forks(state)
        return [choice.found_under for choice in state], [name for name in unsettled if name in forks]

    def _start(self) -> _State:
        """Solutions in which targets with the same markers have the same versions."""
        ties = list(self._broken(self._alone, tied=()))
        self._solves = MAX_SOLVES * len(self.members) * len(ties)
        try:
            if state := self._settle(self._alone, tied=()):
                return state
        except _OutOfSolves:
            raise NoAgreement(*ties[0], gave_up=True) from None
        raise NoAgreement(*ties[0], gave_up=False)

    def _without_fork(self, name: str, state: _State) -> _State | None:
        """Solutions with the same forks or fewer, and without this one."""
        self._solves = MAX_SOLVES * len(self.members)
        others = set(self._forks(state)) - {name}
        tied = [_Tie(name, range(len(state)))]
        if found := self._settle(state, tied, others):
            return found
        # The limits that ended earlier forks may be in the way. Most forks cannot end even without those.
        if state is self._alone or not self._settle(self._alone, tied):
            return None
        return self._settle(self._alone, tied, others)

    def _with_fewer_versions(self, state: _State) -> _State:
        """Solutions in which the targets of each fork are joined wherever they can be, from the lowest version up."""
        tied: list[_Tie] = []
        for name in self._forks(state):
            groups = _by_release(name, state)
            if len(groups) < 3 or self._was_forked(name, state):
                continue
            tied.append(_Tie(name, groups[0]))
            for group in groups[1:]:
                self._solves, found = MAX_SOLVES * len(self.members), None
                wider = _Tie(name, [*tied[-1].positions, *group])
                with suppress(_OutOfSolves):
                    found = self._settle(state, [*tied[:-1], wider], self._forks(state))
                if found and _extra_versions(found) < _extra_versions(state):
                    state, tied[-1] = found, wider
                else:
                    tied.append(_Tie(name, group))
        return state

    def _settle(self, state: _State, tied: Sequence[_Tie], free: Collection[str] | None = None) -> _State | None:
        """Narrow the limits until some ties hold and, given `free`, no project forks but those. None if that fails."""
        new_forks = [] if free is None else [name for name in self._forks(state) if name not in free]
        ties = self._broken(state, [*tied, *(_Tie(name, range(len(state))) for name in new_forks)])
        if (tie := next(ties, None)) is None:
            return state
        return next(filter(None, (self._settle(half, tied, free) for half in self._halves(state, tie))), None)

    def _broken(self, state: _State, tied: Sequence[_Tie]) -> Iterator[_Tie]:
        """The ties that do not hold: among those given, and any between targets with the same markers."""
        yield from (tie for tie in tied if len(_by_release(tie.name, [state[at] for at in tie.positions])) > 1)
        for alike in (alike for alike in self.look_alikes if len(alike) > 1):
            yield from (_Tie(name, alike) for name in self._forks([state[at] for at in alike]))

    def _halves(self, state: _State, tie: _Tie) -> Iterator[_State]:
        """The solutions up to the lowest version that was taken, and those above it. The better half is first."""
        name = tie.name
        holders = [(self.members[at], state[at]) for at in tie.positions if name in state[at].releases]
        offers = (frozenset(member.offers(name, choice.found_under)) for member, choice in holders)
        common = frozenset.intersection(*offers)
        common = common.intersection(*(choice.allowed[name] for _, choice in holders if name in choice.allowed))
        lowest = min(choice.releases[name] for _, choice in holders)
        up_to = frozenset(release for release in common if release <= lowest)
        lower = self._within(state, tie, up_to)
        if lower and all(_moves_only(name, *pair) for pair in zip(state, lower, strict=True)):
            yield lower
            lower = None
        halves = list(filter(None, [lower, self._within(state, tie, common - up_to)]))
        yield from reversed(halves) if len(halves) > 1 and self._is_better(halves[1], halves[0]) else halves

    def _within(self, state: _State, tie: _Tie, releases: frozenset[Release]) -> _State | None:
        """The solutions where a project has one of these releases. None if a target has none, or does without it.

        To do without it, a target would go back to when its dependent had no requirements, or was a placeholder.
        """
        if not releases:
            return None
        name, found = tie.name, list(state)
        for at in tie.positions:
            choice = state[at]
            allowed = {**choice.allowed, name: releases & choice.allowed.get(name, releases)}
            if _meets(choice.releases, allowed):
                found[at] = choice._replace(allowed=allowed)
                continue
            self._solves -= 1
            if self._solves < 0:
                raise _OutOfSolves
            chosen = self.members[at].releases(allowed)
            if chosen is None or name not in chosen or not _meets(chosen, allowed):
                return None
            found[at] = _Choice(chosen, allowed, allowed)
        return found

    def _is_better(self, one: _State, other: _State) -> bool:
        """As for one target: the newest of what is to be upgraded, then the most pins kept, then the newest."""
        names = self._ordered(_lowest(one).keys() & _lowest(other).keys())

        def merit(state: _State) -> tuple[list[Release], int, list[Release]]:
            lowest = _lowest(state)
            upgraded = [lowest[name] for name in names if name in self.upgraded]
            kept = sum(len(self._kept_pins(name, state)) for name in lowest)
            return upgraded, kept, [lowest[name] for name in names]

        return merit(one) > merit(other)

    def _was_forked(self, name: str, state: _State) -> bool:
        """Whether the earlier lock had this fork. Its pins stay, as all pins do, even if it could end now."""
        return len(set(self._kept_pins(name, state))) > 1

    def _kept_pins(self, name: str, state: _State) -> list[Release]:
        """A project's release on each target where it is the same as in the earlier lock."""
        pinned = (
            (member.pins, choice) for member, choice in zip(self.members, state, strict=True) if name in member.pins
        )
        return [pins[name] for pins, choice in pinned if (name, pins[name]) in choice.releases.items()]

    def _forks(self, state: _State) -> list[str]:
        last = {name: release for choice in state for name, release in choice.releases.items()}
        return self._ordered({name for choice in state for name, one in choice.releases.items() if one != last[name]})

    def _ordered(self, names: Collection[str]) -> list[str]:
        return sorted(names, key=lambda name: (self.ranks.get(name, len(self.ranks)), name))


def _lowest(state: _State) -> dict[str, Release]:
    """The lowest release that any target has of each project."""
    taken = grouped(pair for choice in state for pair in choice.releases.items())
    return {name: min(releases) for name, releases in taken.items()}


def _by_release(name: str, state: _State) -> list[list[int]]:
    """The positions of the targets that have each release of a project, the lowest first."""
    found = grouped((choice.releases[name], at) for at, choice in enumerate(state) if name in choice.releases)
    return [found[release] for release in sorted(found)]


def _extra_versions(state: _State) -> int:
    """How many more versions there are than projects."""
    taken = {pair for choice in state for pair in choice.releases.items()}
    return len(taken) - len(dict(taken))


def _meets(releases: Releases, limits: Allowed) -> bool:
    return all(releases[name] in allowed for name, allowed in limits.items() if name in releases)


def _moves_only(name: str, before: _Choice, after: _Choice) -> bool:
    """Whether one project is the only one that has another release in the second solution."""
    shared = before.releases.keys() & after.releases.keys()
    return all(before.releases[other] == after.releases[other] for other in shared - {name})
