"""Follow constants through machine code, along each branch, to the calls that they are passed to.

Whatever an instruction may change and is not understood becomes unknown, so a constant that is reported is one that
the code has on that path.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cache

from abisolve.formats.binary.machine_code.code_reader import (
    ADDRESS,
    Call,
    Flow,
    MachineCode,
    Result,
    State,
    Value,
    unknown,
)

_MAX_STEPS = 500_000  # in all the traces of one object
_MAX_DEPTH = 2
_MAX_IDLE_CALLS = 100  # calls in a row that are not followed, after which a path is given up
_ARGUMENTS = 6
_NAMED_ARGUMENTS = {"PyErr_Format": 2}  # of the variadic functions whose other arguments are of interest
_NEXT, _BRANCH, _JUMP, _CALL = Flow.NEXT, Flow.BRANCH, Flow.JUMP, Flow.CALL  # an enum's attributes are slow to get


class Tracer:
    """Reads one object's code. The work is bounded, whatever the bytes."""

    def __init__(self, code: MachineCode) -> None:
        self._convention = code.convention
        self._step = cache(code.step)
        self._steps = 0

    def calls(self, start: int, follows: Callable[[Value], bool], stops: Callable[[Call], bool]) -> Iterator[Call]:
        """The calls of imported functions on the paths from an address. A path ends at a return, or where `stops`.

        `follows` is asked about each call's first argument. Only if it agrees is a function of the object entered.
        """
        return self._walk(start, State([unknown() for _ in range(self._convention.registers)], {}), follows, stops, 0)

    def _walk(
        self, start: int, state: State, follows: Callable[[Value], bool], stops: Callable[[Call], bool], depth: int
    ) -> Iterator[Call]:
        convention = self._convention
        first, second = convention.arguments[:2]
        pending, seen = deque([(start, state, 0)]), set()
        while pending:
            # Of the paths that meet, only the first goes on. In a loop that clang unrolled, that must be the earliest,
            # whose values are known.
            address, state, idle = pending.popleft()
            registers = state.registers
            while self._steps < _MAX_STEPS and (step := self._step(address)):
                # Compilers share one call among paths that differ only in its arguments.
                key = address, registers[second].offset if registers[second].base is ADDRESS else 0
                if key in seen:
                    break
                seen.add(key)
                self._steps += 1
                flow, address, target, function, effect = step
                if effect:
                    effect(state)
                if flow is _NEXT:
                    continue
                if flow is _BRANCH and target is not None:
                    pending.append((target, state.copy(), idle))
                elif flow is _JUMP and target is not None:
                    address = target
                elif flow is _CALL:
                    idle = 0 if follows(registers[first]) else idle + 1
                    if idle > _MAX_IDLE_CALLS:
                        break
                    if call := function and self._call(function, state):
                        yield call
                        if stops(call):
                            break
                    elif target is not None and depth < _MAX_DEPTH and not idle:
                        inner = state.copy()
                        inner.registers[convention.stack] = registers[convention.stack].plus(-convention.pushed_bytes)
                        yield from self._walk(target, inner, follows, stops, depth + 1)
                    for number in convention.scratch:
                        registers[number] = unknown()
                    if call:
                        registers[convention.result] = Value(Result(call))
                else:
                    break

    def _call(self, function: str, state: State) -> Call:
        convention = self._convention
        count = _NAMED_ARGUMENTS.get(function, _ARGUMENTS) if convention.stacks_variadics else _ARGUMENTS
        arguments = [state.registers[number] for number in convention.arguments[:count]]
        if len(arguments) < _ARGUMENTS:
            stack = state.registers[convention.stack].plus(convention.home_bytes)
            arguments += [state.load(stack.plus(8 * number)) for number in range(_ARGUMENTS - len(arguments))]
        return Call(function, tuple(arguments))
