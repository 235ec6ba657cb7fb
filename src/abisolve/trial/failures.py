"""Read the error of a failed import: which packages took part, what the machine lacks, and its text without secrets."""

import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from abisolve.data.project_names import NUMPY
from abisolve.facts.extract.main_modules import module_name
from abisolve.facts.extract.names.needs import is_test
from abisolve.link.analysis.package_set import Environment
from abisolve.model.facts import SharedObject
from abisolve.model.filenames import normal_name
from abisolve.model.object_names import unhashed
from abisolve.model.trial_results import Failure, Want
from abisolve.model.urls import without_credentials
from abisolve.solve.checking.installed_environment import InstalledEnvironment
from abisolve.targets.gpu_detection import detected
from abisolve.trial.child_process import ImportOutcome
from abisolve.trial.child_script import ABI_FAULT, DLL_FAILURE, absent_library
from abisolve.util.caching import cached_method
from abisolve.util.grouping import unique

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|PWD?\b|CRED|KEY|AUTH|COOKIE|\bPIN\b", re.IGNORECASE)
_SHORTEST_SECRET = 4
_SHORTEST_VALUE = 8  # of a variable with another name
_ERROR_LENGTH = 2000
_WORD = re.compile(r"[A-Za-z_][\w-]*(?:\.\w+)*")
_NUMPY_API = re.compile(r"_ARRAY_API|compiled against (?:ABI|API) version")
_SERIES = re.compile(r"(?<![\w./-])v?(\d{1,4}\.\d{1,3})(?:\.(?:\d+|x))?(?![\w/]|\.\d)")
# The class that lacks an attribute, or the function that lacks a parameter.
_OWNER = re.compile(
    r"type object '(\w+)' has no attr|'(\w+)' object has no attr|([\w.]+)\(\) got an unexpected keyword"
)
_MAX_DEFINITIONS = 8

_GPU = re.compile(
    r"\bno (?:\w+[ -]){0,3}(?:GPUs?|NVIDIA driver)\b|\bno (?:CUDA|HIP|ROCm|OpenCL)[\w -]{0,12} (?:device|driver)|"
    r"(?:CUDA|GPU|ROCm|(?:CUDA|GPU|NVIDIA) driver)s? (?:\w+ )?(?:is |are |was )?(?:not|un) ?"
    r"(?:available|found|detected|loaded)|(?:requires|needs) an? (?:\w+ )?GPU|CUDA driver version is insufficient|"
    r"\b0 active drivers|(?:cuda|hip)_?Error_?(?:No_?Device|InsufficientDriver)|"
    r"NVML ?(?:Error_|Shared )(?:Library ?Not ?Found|DriverNotLoaded)",
    re.IGNORECASE,
)
_DISPLAY = re.compile(
    r"(?:cannot|can't|couldn't|could not|unable to|failed to) (?:open|connect to) (?:the |an? )?(?:X\w* )?"
    r"(?:display\b|server\b(?<=X server))|no display (?:name|found|available)|Display(?:Name|Connection)Error|"
    r"NoSuchDisplay|failed to acquire X connection|"
    r"(?-i:^KeyError: 'DISPLAY'$|\bDISPLAY\W* (?:environment |variable |is )*(?:not set|unset|missing))",
    re.IGNORECASE | re.MULTILINE,
)
# How Python code says that ctypes found no library. The words around `library` hold its name.
_LIBRARY = re.compile(
    r"(?:\S+ ){0,2}library (?:\S+ )?(?:was )?not found|no library called \S+|"
    r"(?:cannot|can't|couldn't|could not|unable to|failed to) (?:find|locate) (lib\w+|(?:\S+ ){0,3}library( \S+)?)",
    re.IGNORECASE,
)
_NOT_A_NAME = re.compile(
    r"library|shared|native|dynamic|system|the|an?|was|not|no|found|called|cannot|can|couldn|t|could|unable|to|failed|"
    r"find|locate|\w*error",
    re.IGNORECASE,
)


class FailureReader:
    """Turns a child process's outcomes, which name modules and paths, into failures, which name packages."""

    def __init__(self, installed: InstalledEnvironment, site: str, prefix: str) -> None:
        self._installed, self._environment, self._prefix = installed, installed.environment, prefix
        # Windows' messages have either slash, and `repr` doubles a backslash.
        folders = (map(re.escape, folder.split("/")) for folder in (site, prefix) if folder != "/")
        self._folders = re.compile("|".join(r"(?:/|\\+)".join([*parts, ""]) for parts in folders))

    def failure(self, outcome: ImportOutcome, subject: str, missing: Sequence[str] = ()) -> Failure:
        """The failure for an outcome. `missing` are the libraries that the loader model did not find for it."""
        error = self._folders.sub("", outcome.error or "")
        frames = (module_name(frame) or "" if "/" in frame else frame for frame in outcome.frames)
        loaded = self.owners(outcome.imported)
        # NumPy's headers print these without its name. Paths name only the package whose file is at fault.
        words = _WORD.findall(re.sub(r"\S*[/\\]\S*", "", error)) + [NUMPY] * bool(_NUMPY_API.search(error))
        mentioned = [*self.owners(words), *map(normal_name, words)]
        blamed = self.owners(outcome.named)
        # An error about a package that is there follows an optional import that the code has handled.
        top = "" if blamed else (outcome.absent or "").partition(".")[0]
        error = self._without_secrets(error)
        named = unique([*blamed, *(name for name in mentioned if name in loaded)])
        owner = _OWNER.search(error)
        return Failure(
            package=outcome.package,
            subject=subject,
            error=error,
            # It is cached, and 16 bits are too few to give a secret away.
            fingerprint=zlib.crc32(re.sub(r"0x\w+|\d+|\S*/\S*", "", error).encode(errors="replace")) & 0xFFFF,
            want=outcome.want or missing_resource(outcome, self._environment, missing, self._prefix),
            is_abi=outcome.is_abi,
            absent=top if top and top not in self._modules and self._without_secrets(top) == top else None,
            traceback=unique(filter(None, [*self.owners(frames), outcome.package])),
            named=named,
            linked=self._linked(outcome.package),
            loaded=loaded,
            definitions=self._definitions("".join(owner.groups("")), unique([*named, *loaded])) if owner else (),
            used=self.owners([*outcome.on_the_line, *outcome.used]),
            series=unique(_SERIES.findall(error)),
        )

    @cached_method
    def _definitions(self, owner: str, packages: tuple[str, ...]) -> tuple[tuple[str, str, str], ...]:
        """The files of some packages that define a class or a function, each with its package and that name."""
        head = re.compile(rb"\n(?:class|(?:async )?def) %s\b" % owner.partition(".")[0].encode())

        def found() -> Iterator[tuple[str, str, str]]:
            for name in packages:
                package = self._installed.on_disk[name]
                paths = (path for path in package.file_sizes() if path.endswith(".py") and not is_test(path))
                files = package.read_files(paths)
                yield from ((name, path, owner) for path, data in files if head.search(b"\n" + data))

        return tuple(islice(found(), _MAX_DEFINITIONS))

    def _without_secrets(self, error: str) -> str:
        """An error on one line, with no credentials in its URLs, and with `${NAME}` for the value of a variable."""
        names = {}
        for name, value in os.environ.items():
            if _SECRET_NAME.search(name.replace("_", " ")) and name not in ("PWD", "OLDPWD"):
                is_hidden = len(value) >= _SHORTEST_SECRET
            else:
                is_hidden = len(value) >= _SHORTEST_VALUE and not (value in self._modules or os.path.exists(value))
            if is_hidden:
                names[value] = names[repr(value)[1:-1]] = f"${{{name}}}"
        if names:
            values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
            error = re.sub(values, lambda match: names[match[0]], error)
        return " ".join(without_credentials(error).split())[:_ERROR_LENGTH]

    @cached_property
    def _modules(self) -> dict[str, set[str]]:
        """The packages that have files of each module. A namespace has several."""
        found = defaultdict(set)
        for package in self._installed.on_disk.values():
            for name in filter(None, map(module_name, package.file_sizes())):
                while name:
                    found[name].add(package.name)
                    name = name.rpartition(".")[0]
        return dict(found)

    def owners(self, modules: Iterable[str]) -> tuple[str, ...]:
        """The packages of these modules, or of their nearest parents."""
        found: list[str] = []
        for name in modules:
            while name and name not in self._modules:
                name = name.rpartition(".")[0]
            found += sorted(self._modules.get(name, ()))
        return unique(found)

    def _linked(self, name: str) -> tuple[str, ...]:
        """The packages whose libraries a package needs, beginning with those that it imports first."""
        environment, package = self._environment, self._installed.packages.get(name)
        if package is None or not package.listing.objects:
            return ()
        objects = map(package.object, environment.roles(package).candidates)
        needed = {soname for facts in objects if isinstance(facts, SharedObject) for soname in facts.needed}
        owners = [member.package.name for soname in sorted(needed) for member in environment.tree.named(soname)]
        owners = [owner for owner in owners if owner != name and owner not in environment.rules.toolkit_projects]
        before = self._installed.planner.imported_before(package)
        return unique([*(owner for owner in owners if owner in before), *owners, *before])


def missing_resource(
    outcome: ImportOutcome, environment: Environment, missing: Sequence[str], prefix: str
) -> Want | None:
    """What the machine lacks, if that is why an import or a load failed. No other version would mend that.

    The error's words are not enough: the machine must really lack the GPU, the display or the library.
    `missing` are the libraries that the loader model did not find, and `prefix` is the environment's folder.
    """
    if not outcome.package:
        return None  # the smoke line must pass whatever this machine lacks
    text, host, tree = f"{outcome.error}\n{outcome.outermost}", environment.context.host, environment.tree
    # Windows does not say which DLL it misses, so there the files have to.
    if soname := absent_library(text) or (missing[0] if missing and DLL_FAILURE.search(text) else None):
        rule = environment.rules.library(soname)
        is_in_a_package = unhashed(soname) != soname or re.search(rf"{re.escape(prefix)}/\S*: cannot open", text)
        if is_in_a_package or tree.like_named(soname) or (rule and rule.projects and not rule.toolkit):
            return None  # a package should supply it, and not the machine
        if host.find(soname):
            return None
        return "gpu" if rule and (rule.accelerator or rule.toolkit) else "library"
    if outcome.is_about_a_name or ABI_FAULT.search(text):
        return None
    if match := _GPU.search(text):
        return None if _has_gpu(match[0]) else "gpu"
    if _DISPLAY.search(text):
        has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        return None if has_display else "display"
    if match := _LIBRARY.search(text):
        names = [word for word in re.findall(r"[\w+]+", match[0].lower()) if not _NOT_A_NAME.fullmatch(word)]
        sonames = [f"lib{name.removeprefix('lib')}.so" for name in names]  # of `portaudio`, or of `libmagic`
        is_there = any(host.find(name) or host.versions_of(name) or tree.like_named(name) for name in sonames)
        return "library" if names and not is_there else None
    return None


def _has_gpu(phrase: str) -> bool:
    """Whether this machine has a GPU of the kind that a phrase asks for."""
    gpu = detected()
    if re.search("CUDA|NVIDIA|NVML", phrase, re.IGNORECASE):
        return bool(gpu.driver)
    return bool(gpu.architectures_for("rocm")) if re.search("ROCm|HIP", phrase, re.IGNORECASE) else gpu.is_known
