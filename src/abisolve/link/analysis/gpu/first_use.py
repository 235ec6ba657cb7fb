"""Libraries that are opened by name at the first use of a GPU, long after the import."""

import re
from collections.abc import Iterator, Sequence

from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import Fault
from abisolve.model.object_names import basename, matches
from abisolve.model.package import Package, needed_by
from abisolve.model.remarks import Cause


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """Warnings for such libraries that are missing while a toolkit wheel has another version of them.

    Where no wheel has any version, the machine is meant to supply the library.
    """
    rules, tree = environment.rules, environment.tree
    toolkits = [other for other in environment.native if other.name in rules.toolkit_projects and other is not package]
    if not toolkits or package.name in rules.toolkit_projects:
        return
    for path in package.listing.objects:
        rule = rules.library(basename(path))
        opened = rule.opens if rule else ()
        if matches(path, rules.package(package.name).first_use):
            opened = needed_by(package, path)
        for soname in opened:
            if tree.named(soname) or environment.context.host.find(soname):
                continue
            # libcudnn_ops.so.9 is of the family libcudnn.so.*, and cudnn_ops64_9.dll of cudnn64_*.
            unversioned = re.split(r"[_.]|64_", soname)[0] + ("64_" if soname.endswith(".dll") else ".so.")
            found = ((other, basename(library)) for other in toolkits for library in other.listing.objects)
            toolkit, instead = next((pair for pair in found if pair[1].startswith(unversioned)), (None, None))
            if toolkit:
                cause = Cause.NEEDED_AT_FIRST_USE(soname=soname, package=toolkit.name, instead=instead)
                yield Fault(package.name, path, path, (package.name, toolkit.name), cause=cause, is_warning=True)
                break
