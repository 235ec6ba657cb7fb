"""Faults in words."""

from collections.abc import Mapping
from typing import Literal

from abisolve.model.facts import PREFIX
from abisolve.model.faults import YOUR_CODE, Fault
from abisolve.model.results import LinkFault
from abisolve.reporting.demangling import demangled
from abisolve.reporting.wordings import few, module_of, worded
from abisolve.util.words import counted, listed

_SYMBOLS_SHOWN = 3


def fault_summary(fault: Fault, versions: Mapping[str, object]) -> str:
    """A fault in one clause. `versions` gives the version of each package that is involved."""
    is_its_own = fault.root in ("", fault.failing_object) or fault.package == YOUR_CODE
    reached = f"{fault.root} loads" if fault.is_native else f"{module_of(fault.root)} imports"
    subject = fault.failing_object if is_its_own else f"{fault.failing_object}, which {reached},"
    others = [f"{name} {versions[name]}" for name in fault.providers if name != fault.package]
    lacking = f"{listed(others)} {'lack' if len(others) > 1 else 'lacks'}" if others else "nothing provides"
    if fault.cause:
        text = f"{subject} {worded(fault.cause)}"
    elif fault.add:
        text = f"{subject} needs {listed(fault.libraries)}, from {fault.add}, which is not among the packages"
    elif fault.libraries:
        where = f"the loader cannot find with {listed(others)}" if others else "the loader cannot find"
        text = f"{subject} needs {listed(fault.libraries)}, which {where}"
    elif fault.versions:
        owner = "its own library" if fault.providers else "the host"
        nodes = listed([f"{node} of {library}" for node, library in fault.versions[:_SYMBOLS_SHOWN]])
        text = f"{subject} needs version {nodes}, which {lacking if others else f'{owner} lacks'}"
    elif not fault.is_native:
        text = f"{subject} needs {few(fault.symbols)}, which {lacking}"
    else:
        text = f"{subject} needs {counted(len(fault.symbols), fault.need)} that {lacking}"
    return (f"{text} {worded(fault.condition)}" if fault.condition else text).replace(PREFIX, "$PREFIX/")


def examples(fault: Fault, count: int = _SYMBOLS_SHOWN) -> list[str]:
    """A few of the missing symbols, demangled. The shortest names say the most."""
    if not fault.is_native:
        return []  # the summary names them
    shortest = sorted(fault.examples or fault.symbols, key=lambda symbol: (len(symbol), symbol))[:count]
    return [demangled(symbol) for symbol in shortest]


def with_example(fault: Fault, versions: Mapping[str, object]) -> str:
    """A fault in one clause, with one of its missing symbols."""
    return fault_summary(fault, versions) + "".join(f", such as {symbol}" for symbol in examples(fault, 1))


def published(
    fault: Fault, versions: Mapping[str, object], status: Literal["error", "lost", "allowed", "warning"]
) -> LinkFault:
    """A fault as the public API gives it."""
    return LinkFault(
        distribution=fault.package,
        version="" if fault.package == YOUR_CODE else str(versions[fault.package]),
        path=fault.root or fault.failing_object,
        status=status,
        basis=fault.basis,
        message=fault_summary(fault, versions),
        providers=fault.providers + ((fault.add,) if fault.add else ()),
        symbols=fault.symbols,
        libraries=fault.libraries,
        kind="native" if fault.is_native else "python",
    )


def fault_details(fault: Fault, versions: Mapping[str, object]) -> list[str]:
    """A fault's summary, and then an indented line for each example and for its note."""
    lead = (", such as" if len(fault.symbols) > len(examples(fault)) else ":") if examples(fault) else ""
    notes = [f"({worded(fault.note)})"] if fault.note else []
    return [fault_summary(fault, versions) + lead, *(f"  {line}" for line in examples(fault) + notes)]
