"""Why an import fails, from the text of its error."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from abisolve.errors import InputError
from abisolve.link import wording
from abisolve.link.names import basename
from abisolve.link.report import Fault
from abisolve.operations.check import judge_installed
from abisolve.operations.installed import Installed
from abisolve.operations.repair import repair
from abisolve.operations.which import Provision, which
from abisolve.operations.workspace import Workspace
from abisolve.progress import ProgressCallback
from abisolve.request import Settings
from abisolve.sources.filenames import CONDA_PREFIX

_SYMBOL = re.compile(
    r"undefined symbol:?\s+([\w.$]*\w)(?:, version [\w.]*\w)?|symbol ([\w.$]+),? version \S+ not defined"
)
_LIBRARY = re.compile(r"([\w.+-]+\.so[\w.]*): cannot open shared object")
_VERSION = re.compile(r"version [`'‘]([\w.]+)['’] not found")  # noqa: RUF001
_NUMPY = re.compile(r"numpy\.\w+ size changed|_ARRAY_API|multiarray failed to import|compiled using NumPy 1")
_PATH = re.compile(r"""((?:/[^\s/"':()]+)+)/lib/python3[.\d]+t?/(?:site|dist)-packages/([^\s"':(),]+)""")


@dataclass(frozen=True)
class Diagnosis:
    missing: str | None  # a symbol, a library or a version node
    demangled: str | None
    providers: tuple[Provision, ...]
    environment: str
    causes: tuple[str, ...]
    repair: str | None
    advice: str | None


class _Clues(NamedTuple):
    symbol: str | None
    library: str | None
    version: str | None
    numpy: bool
    paths: list[tuple[str, str]]  # a prefix, and a path in its site-packages


def explain(text: str, settings: Settings, progress: ProgressCallback | None = None) -> Diagnosis:
    clues = _clues(text)
    with Workspace(settings, progress) as workspace:
        installed = Installed(workspace)
        findings = judge_installed(installed, everything=False)
        every = [*findings.errors, *findings.lost]
        faults = [fault for fault in every if _is_named(fault, clues)]
        if not faults and not (clues.symbol or clues.library or clues.version):
            tops = {path.partition("/")[0] for _, path in clues.paths} | set(re.findall(r"\w+", text))
            faults = [fault for fault in every if fault.root.partition("/")[0] in tops]
        shadowed = any(fault.shadow for fault in faults)
        # One import often fails in several ways, and a repair must mend them all.
        related = [fault for fault in findings.errors if fault.package in {own.package for own in faults}]
        command = None if shadowed else repair(installed, list(dict.fromkeys([*faults, *related])))
        prefix = workspace.interpreter.prefix
        is_conda = any(package.depends is not None for package in installed.on_disk.values())
    shown = [_focused(fault, clues) for fault in wording.most_telling(faults, 3)]
    causes = [
        f"{f.package} {installed.versions[f.package]}: " + "\n".join(wording.details(f, installed.versions))
        for f in shown
    ]
    advice = None
    if shadowed:
        advice = f"take {next(fault.shadow for fault in faults if fault.shadow)} out of LD_LIBRARY_PATH"
    elif clues.library in findings.system_requirements(present=False):
        causes.append(f"{clues.library} is a library of the system, and this machine does not have it")
        advice = "install it with the system's package manager"
    elif not faults:
        elsewhere = next((place for place, _ in clues.paths if place != prefix), None)
        advice = f"the error comes from another environment: add --python {elsewhere}" if elsewhere else None
        if findings.errors and not advice:
            advice = "it has other faults, which `abisolve check --python` lists"
    elif command is None:
        advice = (
            "no `pip install` was found that mends it; `abisolve lock` on your requirements says what stands in the way"
        )
    missing = clues.symbol or clues.library or clues.version
    providers = which(missing, (), settings) if missing and not clues.version else []
    providers = [item for item in providers if is_conda or not item.project.startswith(CONDA_PREFIX)]
    plain = wording.demangled(clues.symbol) if clues.symbol else None
    return Diagnosis(missing, plain, tuple(providers), prefix, tuple(causes), command, advice)


def _clues(text: str) -> _Clues:
    if not text.strip():
        raise InputError("there is no error to explain: give its text as an argument or on stdin")

    def last(pattern: re.Pattern[str]) -> str | None:
        return next((match[match.lastindex or 0] for match in reversed(list(pattern.finditer(text)))), None)

    symbol = last(_SYMBOL) or (text.strip() if re.fullmatch(r"_Z\w+", text.strip()) else None)
    return _Clues(symbol, last(_LIBRARY), last(_VERSION), bool(_NUMPY.search(text)), _PATH.findall(text))


def _is_named(fault: Fault, clues: _Clues) -> bool:
    return (
        any(symbol.partition("@")[0] == clues.symbol for symbol in fault.symbols)
        or clues.library in fault.libraries
        or any(version.split()[0] == clues.version for version in fault.versions)
        or (clues.numpy and "numpy" in fault.providers)
        or any(basename(path) in (basename(fault.root), basename(fault.holder)) for _, path in clues.paths)
    )


def _focused(fault: Fault, clues: _Clues) -> Fault:
    """The symbol in question is the one to show."""
    return fault._replace(examples=tuple(s for s in fault.symbols if s.partition("@")[0] == clues.symbol))
