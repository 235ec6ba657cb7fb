"""Pick a package's Cython modules by their dynamic symbols, and find the code that each runs as it starts."""

import re
from collections.abc import Iterable
from functools import cached_property

from abisolve.formats.binary.machine_code import has_readable_code
from abisolve.formats.binary.machine_code.code_reader import MachineCode
from abisolve.model.facts import SharedObject
from abisolve.model.object_names import basename, module_path, module_tag
from abisolve.model.package import Package

# Every Cython module registers `cython_runtime` with one of the first, and makes traceback entries with the second.
_REGISTERS = frozenset({"PyImport_AddModule", "PyImport_AddModuleRef"})
_TRACEBACK = frozenset({"PyTraceBack_Here"})
_EXEC_SLOT = (2).to_bytes(8, "little")  # Py_mod_exec
_UNTAGGED = re.compile(r"(?!lib.)[^.]+\.so|[^.]+\.pyd")
_MAX_FUNCTIONS = 2000


def cython_modules(package: Package, paths: Iterable[str] | None = None) -> list[str]:
    """Those of a package's objects, or of some of them, that seem to be Cython modules whose code can be read."""
    paths = package.listing.objects if paths is None else paths
    named = [path for path in paths if module_tag(path) or _UNTAGGED.fullmatch(basename(path))]
    package.prefetch(named)
    return [
        path
        for path in named
        if isinstance(facts := package.object(path), SharedObject)
        and has_readable_code(facts)
        and basename(module_path(path).removesuffix("/__init__")) in facts.modules
        and not facts.imports.without(_TRACEBACK)
        and facts.imports.without(_REGISTERS) != _REGISTERS
    ]


class Startup:
    """The code that runs whenever a module is imported."""

    def __init__(self, code: MachineCode) -> None:
        self.code = code

    @cached_property
    def functions(self) -> list[range]:
        """The function in the module's `Py_mod_exec` slot, and those that it calls directly."""
        mapped = self.code.mapped
        slots = (target for place, target in mapped.pointers.items() if mapped.read(place - 8, 8) == _EXEC_SLOT)
        return self._with_callees(self._starting_at(slots))

    @cached_property
    def nearby(self) -> list[range]:
        """Each of `functions`, and those that they call."""
        return self._with_callees(self.functions)

    def _with_callees(self, functions: list[range]) -> list[range]:
        targets = map(self.code.calls_in, functions)
        callees = self._starting_at({target for some in targets for _, target in some})
        return list(dict.fromkeys(functions + callees))[:_MAX_FUNCTIONS]

    def _starting_at(self, addresses: Iterable[int]) -> list[range]:
        found = ((address, self.code.mapped.function_at(address)) for address in sorted(set(addresses)))
        return [function for address, function in found if function and function.start == address]
