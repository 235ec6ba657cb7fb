"""dyld, the loader of macOS, as it is from macOS 12 on."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from abisolve.link.loader.binding import PlacedLoader
from abisolve.link.loader.process import LoadedObject, Preloader, Process, Unresolved
from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import ObjectFacts, SharedObject
from abisolve.model.object_names import is_standard_cxx
from abisolve.model.remarks import Cause, Remark
from abisolve.model.symbols import PLACED, WEAK

_RPATH = "@rpath/"
_SYSTEM_FOLDERS = ("/usr/lib/", "/System/")
# From macOS 13 on, dyld no longer tries /usr/local/lib and /usr/lib for an object from SDK 14 or later.
_MACOS_WITHOUT_FALLBACK, _SDK_WITHOUT_FALLBACK = (13,), (14,)
# By the major version of macOS, the SDK from which dyld refuses a duplicate (mach_o/Policy.cpp). macOS 15 does so
# from 15.4 on, and a platform tag has no minor version.
_REFUSES_DUPLICATES = {
    15: {"LC_RPATH": (15, 4), "LC_LOAD_DYLIB": (15, 0)},
    26: {"LC_RPATH": (16, 0), "LC_LOAD_DYLIB": (16, 0)},  # the SDK that follows 15 is 26
}
FIRST_TO_REFUSE_DUPLICATES = min(_REFUSES_DUPLICATES)
_NO_SDK = (0, 0)  # GCC's driver gives this. dyld's arithmetic wraps around, and takes it for a year far ahead
# The system's libraries are in no file that could be read. Python has these loaded, beside libSystem and libc++.
_ALWAYS_LOADED = re.compile(
    r"k?(?:CF|Sec|SC|IO|NS)[A-Z]|objc_|OBJC_|_Unwind_|__(?:gxx|stack_chk)_|__dynamic_cast$|_Z(?:n[wa]|d[la])"
    r"|dyld_stub_binder$|environ$|_mh_execute_header$|(?:in|de)flate|(?:crc|adler)32|(?:un)?compress|zlib|gz[a-z]+$"
)


def refused_duplicate(member: PackageObject, macos: int) -> Remark | None:
    """Why a major version of macOS refuses an object that names a search path or a library twice, if it does."""
    facts = member.package.object(member.path)
    if macos < FIRST_TO_REFUSE_DUPLICATES or not isinstance(facts, SharedObject):
        return None
    first_sdks = _REFUSES_DUPLICATES[max(major for major in _REFUSES_DUPLICATES if major <= macos)]
    for command, names in (("LC_RPATH", facts.rpath), ("LC_LOAD_DYLIB", facts.needed)):
        twice = next((name for name, count in Counter(names).items() if count > 1), None)
        if twice is not None and (sdk := member.toolchain) and (sdk == _NO_SDK or sdk >= first_sdks[command]):
            return Cause.NAMED_TWICE(command=command, name=twice, release="15.4" if macos == 15 else str(macos))
    return None


class DyldProcess(Process):
    is_depth_first = True

    def open(self, member: PackageObject, preloader: Preloader | None, *, globally: bool = False) -> LoadedObject:
        """Open an object. Here RTLD_GLOBAL is the default, and CPython does not turn it off."""
        return super().open(member, preloader, globally=True)

    def _name_of(self, node: LoadedObject) -> str | None:
        """Its install name. One that starts at the requester or the executable is a path, and is always followed."""
        name = super()._name_of(node)
        return None if name and name.startswith(("@loader_path", "@executable_path")) else name

    def _folders(self, requester: LoadedObject) -> Iterator[str]:
        """The LC_RPATH entries up its chain of loaders."""
        for node in self._loaders_of(requester):
            if isinstance(node.facts, SharedObject):
                yield from filter(None, (self._expanded(entry, node) for entry in node.facts.rpath))

    def _search(self, name: str, requester: LoadedObject, preloader: Preloader | None) -> LoadedObject | None:
        if name.startswith(("@loader_path", "@executable_path")):
            return self._try(self._expanded(name, requester), requester)
        if name.startswith("/"):
            places = [posixpath.normpath(name)]
        else:
            relative = name.removeprefix(_RPATH)
            places = [self._tree.expand(f"{folder}/{relative}", "") or "" for folder in requester.folders]
        for path in places:
            if found := self._try(path or None, requester):
                return found
        # An LC_RPATH of /usr/lib leads to the system's library of that name, if there is one.
        is_in_system = any(path.startswith(_SYSTEM_FOLDERS) for path in places)
        if found := self._preloaded(name, requester, preloader):
            return found
        place = self._host.find(name)
        return self._try(place, requester) if place and (is_in_system or self._falls_back(requester)) else None

    def _falls_back(self, requester: LoadedObject) -> bool:
        """Whether dyld tries the system's folders for a library that is not where an object says."""
        if requester.member is None or self._host.runtime.version < _MACOS_WITHOUT_FALLBACK:
            return True
        return requester.member.toolchain < _SDK_WITHOUT_FALLBACK

    def _is_passed_over(self, facts: ObjectFacts) -> bool:
        """dyld goes on past any file that it cannot load."""
        return super()._is_passed_over(facts) or (not isinstance(facts, SharedObject) and facts.damage == "not-elf")

    def _expanded(self, entry: str, node: LoadedObject) -> str | None:
        """A path from an object's load commands, made absolute. None if it leads nowhere."""
        start, slash, rest = entry.partition("/")
        origins = {"@loader_path": self._tree.resolve(node.place), "@executable_path": self._executable.place}
        if start in origins:
            entry = posixpath.dirname(origins[start]) + slash + rest
        return None if "$" in entry else self._tree.expand(entry, "")


class DyldLoader(PlacedLoader):
    """The `Loader` of macOS. An import that names no library is looked for in all that is loaded."""

    process_type = DyldProcess
    modules_are_global = True

    def unplaced_symbols(self, facts: SharedObject, scope: Iterable[LoadedObject]) -> frozenset[str]:
        wanted = self._not_the_interpreters(facts.imports.marked(PLACED | WEAK, 0))
        for node in scope:
            if wanted and isinstance(node.facts, SharedObject):
                wanted = node.facts.exports.without(wanted)
        return frozenset(name for name in wanted if not (_ALWAYS_LOADED.match(name) or is_standard_cxx(name)))

    def _lacks(self, node: LoadedObject, facts: SharedObject) -> Unresolved:
        if node.member is None:
            return Unresolved()
        scope = dict.fromkeys([*node.local_scope, *node.global_scope])
        unplaced = self._unexplained(node, self.unplaced_symbols(facts, scope))
        needed = (
            name for other in node.local_scope if isinstance(other.facts, SharedObject) for name in other.facts.needed
        )
        if facts.has_flat_namespace or any(name.startswith("/System/") for name in needed):
            # Then `malloc` names no library either, or a framework is loaded whose exports are unknown, as pygame gets
            # Cocoa through SDL. Only what is clearly not the system's can be missed.
            packaged = [other for other in node.local_scope if other.member and other is not node]
            unplaced = [
                symbol
                for symbol in unplaced
                if symbol.startswith(("_Z", "Py", "_Py")) or any(other.shares_namespace(symbol) for other in packaged)
            ]
        return Unresolved(
            symbols=tuple(sorted({*self._missing_placed(node, facts), *unplaced})),
            refusal=refused_duplicate(node.member, max(self._runtime.version[:1], default=0)),
        )
