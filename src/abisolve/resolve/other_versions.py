"""Whether other versions of the packages in a fault would make its module work, whatever was requested."""

from collections.abc import Callable, Mapping

from abisolve.model.faults import Fault
from abisolve.model.files import PackageFile
from abisolve.model.installation import is_installed
from abisolve.model.object_names import is_same_object
from abisolve.resolve.problem import LinkJudge, Solution


def _has_releases(file: PackageFile) -> bool:
    """Whether to look for a file's other releases on an index. A local wheel or a conda package has none."""
    return is_installed(file) or bool(file.source and file.is_wheel)


class OtherVersions:
    """Solves for the packages of a fault alone. `solution_of` takes requirements, and gives up modules that fail."""

    def __init__(self, solution_of: Callable[[tuple[str, ...]], Solution | None], linker: LinkJudge) -> None:
        self._solution_of, self._linker = solution_of, linker

    def would_save(self, fault: Fault, files: Mapping[str, PackageFile]) -> bool | None:
        """Whether some release has the fault's module and links. None if no index can tell."""
        if not all(name in files and _has_releases(files[name]) for name in fault.involved):
            return None
        _, *others = fault.involved
        requests = [fault.involved]
        if others:  # the newest release may have renamed the module
            requests.append((f"{fault.package}=={files[fault.package].version}", *others))
        answer: bool | None = False
        for solution in map(self._solution_of, requests):
            if solution is None:
                answer = None
            elif self._works(fault, solution):
                return True
        return answer

    def _works(self, fault: Fault, solution: Solution) -> bool:
        failing = (other.root for other in solution.report.faults if other.package == fault.package)
        has_module = self._linker.has_object(solution.selection.files[fault.package], fault.root)
        return has_module and not any(is_same_object(root, fault.root) for root in failing)
