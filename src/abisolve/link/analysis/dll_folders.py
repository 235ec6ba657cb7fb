"""The DLLs that Windows finds because some Python code has called `os.add_dll_directory`.

The call holds for the whole process, so it does not matter whether the package makes it or a dependency does.
"""

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.dll_folders import DllFolders
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.tree import PackageObject
from abisolve.model.object_names import matches
from abisolve.model.package import Package


def in_added_folder(environment: Environment, package: Package, name: str) -> PackageObject | None:
    """The DLL of a name in a folder that has been added by the time a package's objects are loaded.

    The cheapest signs are tried first, since the last takes a read of all of a package's code.
    """
    dependencies = environment.native_dependencies
    importers = [package, *dependencies(package)]
    # The folder that was added last is searched first, and a package is imported after what it depends on.
    members = sorted(
        environment.tree.named(name),
        key=lambda member: (member.package is not package, -len(dependencies(member.package))),
    )
    # An importer's code is read for a DLL only if it depends on the DLL's package.
    pairs = [
        (importer, member)
        for member in members
        for importer in importers
        if importer in (package, member.package) or member.package in dependencies(importer)
    ]
    for importer in importers:
        for member in members:
            if matches(member.path, environment.rules.package(importer.name).search):
                return member
    pairs = [(importer, member) for importer, member in pairs if environment.needs_source_scan(importer)]
    for importer, member in pairs:
        if importer.fact(DllFolders).has(member.path):
            return member
    for importer, member in pairs:
        # It builds a path in a way that cannot be followed, which is taken to lead to whatever it depends on.
        if member.package in (importer, *dependencies(importer)) and importer.fact(CodeHints).adds_dll_folders:
            return member
    return None
