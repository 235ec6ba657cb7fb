"""Facts about a package beyond its symbol tables, each found by an extractor that reads its files and runs nothing.

To add one, write a module with a NamedTuple and a function `extract`, and list it below. `package.fact(YourFact)` then
gives it for wheels, conda packages and installed distributions, from the cache or a symbol index where they have it.
A fact's fields hold JSON values or frozensets, and have defaults. Its class's name is its key in an index.
Raise an extractor's `version` whenever its output can change for any package, through a helper or another fact too.
The stored facts of other versions are then read again. Where a wheel cannot be had, an earlier version's fact is used
instead, so a field keeps its type for as long as it keeps its name.
A fact rules nothing out until a module of link/analysis/evidence/ turns it into faults.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from abisolve.facts.extract import (
    array_signatures,
    build_record,
    class_bindings,
    code_hints,
    dll_folders,
    import_order,
    kernels,
    main_import,
    named_libraries,
    numpy_use,
    opened_libraries,
    programs,
    toolchain,
    unguarded_imports,
)
from abisolve.facts.extract.cython import cimports, detection, exports
from abisolve.facts.extract.names import mentions, module_names, needs, signatures, words
from abisolve.facts.extract.package_contents import Contents, Files
from abisolve.model.facts import Toolchain
from abisolve.model.package import Package


class Extractor(NamedTuple):
    """How one kind of fact is found."""

    extract: Callable[[Contents], Any]
    scans_code: bool = False  # it reads much of the Python code, and nothing else
    modules: Callable[[Package], Iterable[str]] | None = None  # for a fact about one module: those that a crawl reads
    applies: Callable[[Package], bool] | None = None  # pure wheels get the fact too, where this is true
    is_optional: bool = True  # its defaults rule nothing out, and are used if it cannot be read. New facts must be so
    version: int = 1

    def run(self, package: Package, files: Files, path: str) -> Any:
        """The fact of a package, or of the module at a path in it."""
        return self.extract(Contents(package, files, path))


def _only_on_demand(package: Package) -> Iterable[str]:
    """A crawl reads such a fact where another crawled package has a need of it."""
    return ()


EXTRACTORS: dict[type, Extractor] = {
    code_hints.CodeHints: Extractor(code_hints.extract, scans_code=True, is_optional=False),
    main_import.MainImport: Extractor(main_import.extract, scans_code=True, is_optional=False, version=2),
    unguarded_imports.UnguardedImports: Extractor(unguarded_imports.extract, scans_code=True),
    build_record.BuildRecord: Extractor(build_record.extract, is_optional=False, version=2),
    numpy_use.NumpyUse: Extractor(numpy_use.extract, is_optional=False),
    array_signatures.ArraySignatures: Extractor(array_signatures.extract, modules=array_signatures.modules),
    dll_folders.DllFolders: Extractor(dll_folders.extract),
    cimports.CythonImports: Extractor(cimports.extract, version=2),
    exports.CythonExports: Extractor(exports.extract, modules=detection.cython_modules),
    class_bindings.ClassBindings: Extractor(class_bindings.extract, modules=class_bindings.modules),
    kernels.KernelSample: Extractor(kernels.extract_sample, modules=kernels.to_sample),
    kernels.Kernels: Extractor(kernels.extract_whole, modules=kernels.to_read_whole),
    kernels.ArchitectureList: Extractor(kernels.extract_list, modules=kernels.with_a_list),
    named_libraries.NamedLibraries: Extractor(named_libraries.extract, modules=named_libraries.to_crawl),
    Toolchain: Extractor(toolchain.extract, modules=toolchain.objects),
    import_order.ImportOrder: Extractor(import_order.extract, scans_code=True, modules=import_order.to_crawl),
    programs.Programs: Extractor(programs.extract, applies=programs.applies),
    opened_libraries.OpenedLibraries: Extractor(opened_libraries.extract, applies=opened_libraries.applies, version=2),
    needs.PythonNeeds: Extractor(needs.extract, scans_code=True, applies=needs.applies),
    module_names.ModuleNames: Extractor(module_names.extract, applies=lambda package: not package.listing.is_conda),
    signatures.Signature: Extractor(signatures.extract, modules=_only_on_demand),
    words.Words: Extractor(words.extract_words, modules=_only_on_demand),
    words.CompiledName: Extractor(words.extract_compiled, modules=_only_on_demand),
    mentions.Mention: Extractor(mentions.extract, modules=_only_on_demand),
}


def read_applicable_facts(package: Package) -> None:
    """Read, ahead of their use, the quick facts that pure packages have too, such as their executables."""
    for kind, extractor in EXTRACTORS.items():
        if extractor.applies and not extractor.scans_code and extractor.applies(package):
            package.fact(kind)
