"""What a trial finds. The findings hold only names and text, so that they can be cached."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from packaging.requirements import Requirement

from abisolve.model.errors import Refusal
from abisolve.model.faults import Fault
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause

SMOKE = "the smoke line"  # the subject of a failure of the user's code, which belongs to no package
# Why a failure says nothing about the choice of files: the machine lacks a GPU, a display, a system library, time
# or memory, a side module lacks an optional dependency, or Python code insists on another order of imports.
Want = Literal["gpu", "display", "library", "time", "memory", "optional", "order"]

_KIND = re.compile(
    r"[A-Za-z_][\w.]*(?=: |:?$)|it took more than \d+ s|"
    r"the process was ended by (?:signal \d+ \([\w /-]+\)|exception 0x\w+|a call of (?:abort|exit)\(\d*\))"
)
# As Python, the loaders and the common binding libraries say what is missing.
_DETAIL = re.compile(
    r"cannot import name '\w+'(?: from '[\w.]+')?|No module named '[\w.]+'|name '\w+' is not defined|"
    r"(?:(?:module|type object) '[\w.]+'|'[\w.]+' object) has no attribute '\w+'|unexpected keyword argument '\w+'|"
    r"undefined symbol: \w+|Symbol not found: \w+|version `[\w.]+' not found|operator [\w:]+ does not exist|"
    r"[\w+.-]+\.so[\d.]*: cannot open shared object|DLL load failed|binary incompatibility|multiarray failed to import"
)


def error_summary(error: str) -> str:
    """The part of an error that may be stored: its type, and the name that it misses if it is of a known form.

    The rest is text from the package, and may hold a secret.
    """
    kind, detail = _KIND.match(error), _DETAIL.search(error)
    return (kind[0] if kind else "an error") + (f": {detail[0]}" if detail else "")


class Failure(NamedTuple):
    """An import, a load or a smoke line that failed, with the packages that took part."""

    package: str  # empty for the smoke line
    subject: str  # the name of a module, an entry point, the path of an object, or SMOKE
    error: str  # in the package's words, so it is shown and never stored
    fingerprint: int = 0  # the same for two errors that differ only in versions, addresses and paths
    predicted: str = "links"  # the verdict of the loader model
    want: Want | None = None
    is_object: bool = False
    is_abi: bool = False  # the loader refused it, or the process died
    is_side_module: bool = False  # its package imports without it
    absent: str | None = None  # a top-level module that no package has
    traceback: tuple[str, ...] = ()  # the packages whose code was running, innermost first
    named: tuple[str, ...] = ()  # those that the error points to
    linked: tuple[str, ...] = ()  # those whose libraries the failing package needs
    loaded: tuple[str, ...] = ()  # all that the process had begun to import
    imported_before: tuple[tuple[str, str], ...] = ()  # packages and their modules, if it fails only after those
    script: str = ""  # the name of the console script, if the subject is an entry point
    is_vague: bool = False  # the error of a public module does not show that another package is at fault
    # The class or the function that lacks an attribute or a parameter: a package that has one, its file, and its name.
    definitions: tuple[tuple[str, str, str], ...] = ()
    series: tuple[str, ...] = ()  # the versions that the error mentions, as far as their second number
    used: tuple[str, ...] = ()  # the packages that the failing line takes names from, and then those that its file does

    @property
    def where(self) -> tuple[str, str]:
        """The package, and its module or object."""
        return self.package, self.subject

    @property
    def is_beyond_the_import(self) -> bool:
        """Whether it is of a console script or a public module."""
        return bool(self.script) or (self.is_side_module and not (self.is_object or self.imported_before))

    @property
    def is_foreseen(self) -> bool:
        """Whether it is of an object or a side module that the solver has weighed, and given up."""
        return self.predicted == "fails" and (self.is_object or (self.is_side_module and self.is_beyond_the_import))

    @property
    def signature(self) -> object:
        """What two trials have in common if they fail in the same way."""
        return self.where, self.fingerprint

    @property
    def attempt(self) -> str:
        """What was tried: an import statement in backticks, a script, the path of an object, or SMOKE."""
        if self.script:
            return f"the script {self.script}"
        if self.is_object or self.subject == SMOKE:
            return self.subject
        return f"`import {', '.join([*(module for _, module in self.imported_before), self.subject])}`"

    def as_fault(self, involved: Sequence[str]) -> Fault:
        """The fault from which a lock's note or a bound's reason is made. The failing package is first."""
        cause = Cause.FAILED_TRIAL(error=error_summary(self.error))
        package, *providers = involved
        return Fault(
            package, self.attempt, self.attempt, tuple(involved), tuple(providers), cause=cause, basis="evidence"
        )


class TrialResult(NamedTuple):
    """The result of one trial."""

    imported: tuple[str, ...] = ()  # the packages whose top-level modules were imported
    loaded: int = 0  # a count of shared objects
    failures: tuple[Failure, ...] = ()
    false_alarms: tuple[tuple[str, str], ...] = ()  # each a package, and its object that loaded against the prediction
    libraries: tuple[str, ...] = ()  # the paths of the shared objects that were loaded, or that ctypes was asked for
    scripts: tuple[str, ...] = ()  # the console scripts whose entry points were loaded
    modules: int = 0  # a count of the public modules that were imported
    untried_modules: int = 0  # and of those that lie too deep to be tried
    # The public modules and scripts whose failures do not count, each with a summary of its error.
    left_out: tuple[tuple[str, str], ...] = ()
    has_smoke: bool = False  # the smoke line ran, and passed
    pure_wheels: tuple[str, ...] = ()  # the releases with only such a wheel that the search took for native ones

    def joined(self, *others: "TrialResult") -> "TrialResult":
        """This result and those of further checks, as one."""
        fields: list[Any] = [sum(rest, first) for first, *rest in zip(self, *others, strict=True)]
        return TrialResult(*fields)._replace(has_smoke=any(result.has_smoke for result in (self, *others)))

    @property
    def unsettled(self) -> list[Failure]:
        """The failures to tell the user of, if the trial is passed in spite of them."""
        mains = (one for one in self.failures if not (one.is_object or one.is_beyond_the_import or one.imported_before))
        failed_imports = {failure.package for failure in mains}
        # The lock's notes name what was known to fail, and an object fails along with its package.
        return [
            failure
            for failure in self.failures
            if not (failure.is_foreseen or (failure.is_object and failure.package in failed_imports))
        ]


@dataclass
class Unsettled(Refusal):
    """Failures that no version causes, and that still end the run: the smoke line's, or any under `--strict`."""

    failures: Sequence[Failure]
    files: Mapping[str, PackageFile]


@dataclass
class NoWorkingVersions(Refusal):
    """Failures that none of the other releases which were tried has mended."""

    failures: Sequence[Failure]
    files: Mapping[str, PackageFile]
    tried: Sequence[PackageFile]
    user_limits: Sequence[tuple[str, Requirement]]  # each a place, and the user's limit there on a possible cause
    max_trials: int | None  # set if the search stopped at this number
