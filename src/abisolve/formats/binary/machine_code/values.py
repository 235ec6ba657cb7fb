"""What is known of the registers and the stack at one point on a path through some code."""

from typing import NamedTuple

NUMBER, ADDRESS = "number", "address"
_MAX_SLOTS = 32


class Value(NamedTuple):
    """A NUMBER, an ADDRESS in the object, or an offset from something unknown. Equal bases are the same thing."""

    base: object
    offset: int = 0

    def plus(self, distance: int) -> "Value":
        return Value(self.base, self.offset + distance)


class Call(NamedTuple):
    """A call of another object's function."""

    function: str
    arguments: tuple[Value, ...]  # the first six, however many it takes


class Result:
    """What one call returned. It is compared by identity, so that nested calls cost nothing to hash."""

    __slots__ = ("call",)

    def __init__(self, call: Call) -> None:
        self.call = call


def unknown() -> Value:
    """A value that equals no other."""
    return Value(object())


def returned_by(value: Value) -> Call | None:
    """The call whose result a value is, if it is one."""
    return value.base.call if isinstance(value.base, Result) and not value.offset else None


def narrowed(value: Value, width: int) -> Value:
    """What is left of a value in an operand of so many bytes."""
    is_whole = width == 8 or (width == 4 and value.base is NUMBER and 0 <= value.offset < 1 << 31)
    return value if is_whole else unknown()


class State(NamedTuple):
    """The general registers by their numbers, and what was stored in memory by where."""

    registers: list[Value]
    slots: dict[Value, Value]

    def copy(self) -> "State":
        """The same state, for another path to change."""
        return State(self.registers.copy(), self.slots.copy())

    def load(self, place: Value) -> Value:
        """What was last stored at a place."""
        return self.slots.get(place) or unknown()

    def store(self, place: Value, value: Value) -> None:
        """Note what a place holds. Only the last few are kept."""
        self.slots.pop(place, None)
        self.slots[place] = value
        if len(self.slots) > _MAX_SLOTS:
            # The oldest slot that holds no call's result goes first.
            del self.slots[next((key for key, old in self.slots.items() if not returned_by(old)), place)]
