"""`MachineCode`, which the x86-64 and arm64 readers implement, and what is known of the registers and the stack."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple, Protocol

from abisolve.formats.binary.mapped_object import MappedObject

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


class Convention(NamedTuple):
    """How functions are called. Registers go by their numbers."""

    registers: int  # how many there are
    arguments: tuple[int, ...]  # the registers of the first arguments. The others are on the stack
    scratch: tuple[int, ...]  # those that a call may change
    result: int
    stack: int  # the stack pointer
    pushed_bytes: int = 0  # by the call instruction
    home_bytes: int = 0  # left free on the stack below the first argument there
    stacks_variadics: bool = False  # the arguments that stand for `...` are never in registers


class Flow(Enum):
    """Where an instruction leads."""

    NEXT = auto()
    BRANCH = auto()  # to its target or to the next
    JUMP = auto()
    CALL = auto()
    END = auto()  # a return, or a jump to somewhere unknown


class Step(NamedTuple):
    """One instruction, as a tracer sees it."""

    flow: Flow
    end: int  # where the path goes on
    target: int | None = None  # of a jump or a call, if the instruction holds it
    function: str | None = None  # the import that it calls
    effect: Callable[[State], None] | None = None  # on the registers and the stack, apart from that of a call


class MachineCode(Protocol):
    """One object's code. The methods that take a span search it, and a few of their results are false matches."""

    mapped: MappedObject
    convention: Convention
    finds_every_address: bool  # `addresses_in` misses none that the code takes

    def step(self, place: int) -> Step | None:
        """The instruction at an address, or at another step's `end` or `target`. None if it is not understood."""

    def addresses_in(self, span: range) -> Iterable[tuple[int, int]]:
        """The place of each instruction that starts to take an address, with that address."""

    def first_arguments_in(self, span: range) -> Iterable[tuple[int, int]]:
        """As `addresses_in`, without those that go straight into an argument other than the first."""

    def slot_loads_in(self, span: range) -> Iterable[tuple[int, int]]:
        """The end of each instruction that reads a pointer in the object, with the pointer's address."""

    def calls_in(self, span: range) -> Iterable[tuple[int, int]]:
        """The end of each direct call, with its target."""

    def calls_of(self, function: str, span: range) -> Iterable[int]:
        """The end of each call of an imported function."""

    def jumps_in(self, span: range) -> Iterable[tuple[int, int]]:
        """The end of each jump or branch that could leave its function, with its target."""

    def sizes_in(self, span: range) -> Iterable[int]:
        """The numbers that could be the size of a buffer, passed after its address or after a null pointer."""
