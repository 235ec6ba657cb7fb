"""The Windows loader as CPython 3.8 and later drive it: it does not search PATH or the working folder."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from abisolve.link.loader.binding import MAX_FORWARDS, PlacedLoader, imports_by_library
from abisolve.link.loader.process import LoadedObject, Preloader, Process, Unresolved
from abisolve.model.facts import SharedObject, VersionNeed
from abisolve.model.object_names import basename, unhashed
from abisolve.model.remarks import Cause

# API sets and "known DLLs" are the system's, whatever file of that name lies nearer.
_ALWAYS_THE_SYSTEMS = re.compile(
    r"(?:api|ext)-ms-.*|(?:ntdll|kernel32|kernelbase|user32|gdi32|advapi32|shell32|shlwapi|ole32|oleaut32|ws2_32"
    r"|rpcrt4|msvcrt|ucrtbase|combase|comdlg32|psapi|setupapi|imm32|gdiplus|wldap32|normaliz)\.dll"
)
_PYTHON_DLL = re.compile(r"python\d\d+t?(?:_d)?\.dll")

# From MSVC 14.40 on, code sets up a std::mutex by itself, and leaves empty a pointer that older C++ libraries call
# through (microsoft/STL#4730). Under Wine, the DLL of 14.34 faults on such a mutex, and that of 14.38 does not.
_CXX_LIBRARY = "msvcp140.dll"
_LOCKS_MUTEX, _SETS_UP_MUTEX = {"_Mtx_lock", "_Mtx_trylock"}, {"_Mtx_init_in_situ", "_Mtx_init"}
_FIRST_NEW_MUTEX, _FIRST_LIBRARY_FOR_IT = (14, 40), (14, 38)


def _file_name(name: str) -> str:
    """The file that an import table means: case does not matter, and a name with no suffix is a DLL's."""
    return name.lower() if "." in name else f"{name.lower()}.dll"


def _forwards(dll: LoadedObject | None) -> Mapping[str, Sequence[str]]:
    """The exports that a DLL passes on to another, each with that DLL and its name there."""
    return dll.facts.forwards if dll and isinstance(dll.facts, SharedObject) else {}


class WindowsProcess(Process):
    """The `Process` of Windows. All its places are in lower case."""

    def loaded_as(self, name: str) -> LoadedObject | None:
        return self.names.get(_file_name(name))

    def _name_of(self, node: LoadedObject) -> str | None:
        return basename(node.place)

    def _folders(self, requester: LoadedObject) -> Iterator[str]:
        """The folder of the object that was opened, which need not be the requester's, and then that of python.exe."""
        yield posixpath.dirname(requester.requesters()[-1].place)
        yield posixpath.dirname(self._executable.place)
        yield from self._host.runtime.library_path

    def _search(self, name: str, requester: LoadedObject, preloader: Preloader | None) -> LoadedObject | None:
        name = _file_name(name)
        if _ALWAYS_THE_SYSTEMS.fullmatch(name):
            return self._try(self._host.find(name), requester)
        requester.folders = requester.folders or list(self._folders(requester))
        return self._search_folders(name, requester, preloader)

    def _needed(self, node: LoadedObject, facts: SharedObject) -> Iterator[str]:
        """The DLLs that it names, and then those to which they forward its imports."""
        yield from facts.needed
        if not any(map(_forwards, node.dependencies.values())):
            return
        for first, symbols in imports_by_library(facts).items():
            for symbol in sorted(symbols):
                library = first
                for _ in range(MAX_FORWARDS):
                    if symbol not in (forwards := _forwards(node.dependencies.get(library))):
                        break
                    library, symbol = forwards[symbol]
                    if library not in node.dependencies and library not in node.missing:
                        yield library


class WindowsLoader(PlacedLoader):
    """The `Loader` of Windows. Delay-loaded DLLs play no part: they are not needed until they are called."""

    process_type = WindowsProcess
    has_added_folders = True

    def unplaced_symbols(self, facts: SharedObject, scope: Iterable[LoadedObject]) -> frozenset[str]:
        return frozenset()

    def _lacks(self, node: LoadedObject, facts: SharedObject) -> Unresolved:
        others = [name for name in node.missing if _PYTHON_DLL.fullmatch(name.lower())]
        refusal = Cause.OTHER_PYTHON_DLL(name=others[0]) if others else None
        symbols = tuple(sorted(self._missing_placed(node, facts)))
        return Unresolved(symbols=symbols, versions=tuple(self._old_cxx_libraries(node, facts)), refusal=refusal)

    def _old_cxx_libraries(self, node: LoadedObject, facts: SharedObject) -> Iterator[VersionNeed]:
        """The need for a later C++ library, if another package's copy would crash at this object's first mutex.

        A copy that the object's own wheel ships is the one with which its publisher has tested it.
        """
        for name, symbols in self._imports_of(facts).items():
            library = node.dependencies.get(name)
            if unhashed(name.lower()) != _CXX_LIBRARY or not (node.member and library and library.member):
                continue
            is_bundled = library.member.identity[1] in node.member.package.listing.objects.values()
            if is_bundled or symbols.isdisjoint(_LOCKS_MUTEX) or not symbols.isdisjoint(_SETS_UP_MUTEX):
                continue
            if () < library.member.toolchain < _FIRST_LIBRARY_FOR_IT and node.member.toolchain >= _FIRST_NEW_MUTEX:
                yield VersionNeed(name, "{}.{}".format(*_FIRST_LIBRARY_FOR_IT), weak=False)
