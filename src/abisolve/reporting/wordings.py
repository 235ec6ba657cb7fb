"""The words for each kind of `Remark`."""

from collections.abc import Callable, Mapping, Sequence

from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.installation import Installed
from abisolve.model.remarks import (
    AutoOrigin,
    Cause,
    Circumstance,
    Doubt,
    GpuCause,
    Ignored,
    Notice,
    Origin,
    Reason,
    Rejection,
    Remark,
    RemarkKind,
    Stated,
)
from abisolve.model.target import Gpu
from abisolve.targets.active_environment import ActivePython
from abisolve.util.words import counted, listed, printable, some


def worded(remark: Remark) -> str:
    """A remark in English. Most follow the name of an object or a file."""
    return WORDINGS[remark.kind](**dict(remark.values))


def python_and_origin(python: ActivePython) -> str:
    """Such as `/srv/app/.venv/bin/python, from VIRTUAL_ENV`."""
    return f"{python.executable}, {worded(python.origin)}"


def gpu_options(gpu: Gpu, backend: str | None) -> str:
    """The options that make a lock for a GPU, and leave torch's index as it is."""
    options = [f"--torch-backend {backend or 'pypi'}"]
    options += [f"--gpu-arch {','.join(gpu.architectures)}"] if gpu.architectures else []
    options += [f"--cuda-driver {gpu.driver}"] if gpu.driver else []
    return " ".join(options)


def _aside(note: Remark | None) -> str:
    return f" ({worded(note)})" if note else ""


def module_of(path: str) -> str:
    """The name under which a Python file is imported."""
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def few(names: Sequence[str]) -> str:
    """One or two names, or the first and a count."""
    return f"{names[0]} and {len(names) - 1} more" if len(names) > 2 else listed(names)


def _no_project(name: str, indexes: Sequence[tuple[str, int]], note: Remark | None) -> str:
    places = [f"{index} (it answered 403)" if status == 403 else index for index, status in indexes]
    return f"no project named {name} was found" + (f" on {listed(places, 'or')}" if places else "") + _aside(note)


def python_versions(minors: Sequence[int]) -> str:
    """`3.9 and 3.10`, or for a long run `3.8 to 3.15`."""
    is_run = len(minors) > 5 and minors[-1] - minors[0] == len(minors) - 1
    return f"3.{minors[0]} to 3.{minors[-1]}" if is_run else listed([f"3.{minor}" for minor in minors])


def _no_file(
    release: str, reasons: Sequence[Remark], more: bool, note: Remark | None, pythons: Sequence[int] = ()
) -> str:
    wheels = f"; it has wheels for Python {python_versions(pythons)}" if pythons else ""
    others = ", and the older versions are of no use either" if more else ""
    return f"each file of {release} {listed(sorted(map(worded, reasons)), 'or')}{others}{_aside(note)}{wheels}"


def _no_prebuilt(name: str, available: Sequence[tuple[str, Sequence[str], Sequence[str]]]) -> str:
    groups = []
    for series, builds, pythons in available[:3]:
        details = filter(None, [", ".join(builds), pythons and f"Python {', '.join(pythons)}"])
        text = "; ".join(map(str, details)) or "any Python"
        groups.append(f"torch {series} ({text})" if series else text)
    return f"no prebuilt wheel of {name} fits; the newest are named for {listed(groups)}"


def _backend(name: str, gpu: Gpu, failures: Mapping[str, Exception]) -> str:
    passed = "".join(f"; not {other}, where {str(error).splitlines()[0]}" for other, error in failures.items())
    return f"chose the torch backend {name}, the best for {gpu}{passed}"


def _to_be_compiled(
    files: Sequence[str], frameworks: Sequence[str], published: Sequence[str], command: str = ""
) -> str:
    """`command` is the one that makes the lock, with a space after it, unless that is the one that is running."""
    ways = [f"`{command}--prebuilt` looks among the wheels published for {listed(published)}"] if published else []
    if "fix" in command:
        pins = " ".join(file.replace(" ", "==") for file in files)
        ways += [f"`abisolve install {pins}` compiles against the project's environment, once it has the rest"]
    else:
        ways += [f"`{command}--build` compiles against this lock", "`abisolve install -r LOCK` compiles as it installs"]
    subject = f"{listed(files)} {'is' if len(files) == 1 else 'are'}"
    return "\n    ".join([f"{subject} still to be compiled against {listed(frameworks)}; ways on:", *ways])


_LAYOUT = "and uses a C++ interface that is laid out differently in"

_MACHINES_TOOLKIT = "(the machine's CUDA toolkit must supply that; --host-toolkit checks it)"
WORDINGS: dict[RemarkKind, Callable[..., str]] = {
    Cause.WRONG_MACHINE: "is built for {built_for}, and the target is {target}".format,
    Cause.EXECUTABLE_STACK: "asks for an executable stack, which glibc 2.41 and later refuse".format,
    Cause.DAMAGED: "cannot be loaded: {reason}".format,
    Cause.OTHER_INTERPRETER: "is for another interpreter, and the package imports it".format,
    Cause.OTHER_PYTHON_DLL: "needs {name}, which belongs to another version of Python".format,
    Cause.NO_FILE: "has no file for {target}".format,
    Cause.NEWER_MACOS: "was built for macOS {built_for}, so it may use what macOS {target} lacks".format,
    Cause.NAMED_TWICE: "has a duplicate {command} for {name}, which macOS {release} refuses".format,
    Cause.NO_ALTERNATIVE_LINKS: "is one of {count} that its code chooses from, and none of them links".format,
    Cause.OTHER_ACCELERATOR: lambda signs, build, framework, theirs: (
        f"needs {listed(signs)}, so it is a {build} build, and {framework} is a {theirs} build"
    ),
    Cause.OTHER_BACKEND: "is part of a {build} build, and the backend is {backend}".format,
    Cause.OVERWRITTEN: "is also installed, with other contents, by {by}".format,
    Cause.MIXED_BUILDS: "shares {library} with modules that {by} overwrites, and theirs use another copy of it".format,
    Cause.NEEDS_GLOBAL_LOAD: (
        "links only if code first opens {library} with RTLD_GLOBAL, as it seems to; `--verify` would settle that"
    ).format,
    Cause.LINKS_ONLY_AS_DEPENDENCY: "links when {root} loads it, and not alone; `--verify` would settle that".format,
    Cause.FAILING_PAYLOAD: "does not link, and lies outside all that the package imports".format,
    Cause.BUILT_AGAINST: lambda framework, versions, present: (
        f"was built against {framework} {listed(versions, 'or')}, {_LAYOUT} {present}"
    ),
    Cause.DECLARES_OTHER: lambda requirement, present: f"was built for {requirement}, {_LAYOUT} {present}",
    Cause.REFUSES_VERSION: lambda framework, first, present: (
        f"says that it is not for {framework} {first} or later, {_LAYOUT} {present}"
    ),
    Cause.NO_PREBUILT: "has no prebuilt wheel that fits".format,
    Cause.OTHER_ERA: "dates from the time of {then}, so it may not fit the C++ layouts of {present} (a guess)".format,
    Cause.OTHER_CUDA: "was built for {build}, and the import refuses {framework}, for {theirs}".format,
    Cause.NEEDED_AT_FIRST_USE: "will need {soname} at its first use, and {package} brings {instead}".format,
    Cause.LEFT_TO_MACHINE: lambda sonames: (
        f"will need {listed(sonames)} at its first use, which no package has {_MACHINES_TOOLKIT}"
    ),
    Cause.OFF_THE_PATH: lambda soname, package, folder: (
        f"will need {soname} at its first use, and does not look where {package} has it: "
        f"put site-packages/{folder} on {'PATH' if soname.endswith('.dll') else 'LD_LIBRARY_PATH'}"
    ),
    Cause.BORROWED_LIBRARY: "needs {soname} {when}, and finds it only after `import {package}`".format,
    Cause.NUMPY_1: "was built against NumPy 1, and cannot start under {numpy}".format,
    Cause.OLD_NUMPY_BINDINGS: "has bindings from before NumPy 2, which may misread the arrays of {numpy}".format,
    Cause.OLD_EIGEN_BINDINGS: (
        "passes Eigen matrices through a pybind11 from before NumPy 2, which crashes or misreads them under {numpy}"
    ).format,
    Cause.OLD_ARRAY_MAKER: (
        "returns arrays through a pybind11 from before NumPy 2, which often have wrong values under {numpy}"
    ).format,
    Cause.UNGUARDED: lambda package, root: (
        (
            f"{module_of(root)} is a main module of {package}; to do without it"
            if root.endswith(".py")
            else f"a module of {package} imports it with no guard; to do without that module"
        )
        + f", give --allow-unlinked {package}"
    ),
    Cause.NOT_EXPORTED: lambda names, module, provider: (
        f"imports {few(names)} from {module} through Cython, which {provider} does not export"
    ),
    Cause.OTHER_SIGNATURE: lambda names, module, signature, provider: (
        f"imports {few(names)} from {module} through Cython, and {provider} has another signature "
        f"for {names[0]} than `{signature}`"
    ),
    Cause.TYPE_SHRANK: "was compiled for a {type} of {expected} bytes, and in {provider} it has {size}".format,
    Cause.NO_SUCH_TYPE: "imports the type {type} through Cython, which {provider} lacks".format,
    Cause.NO_SUCH_MODULE: "imports {module} as it starts, which {provider} lacks".format,
    Cause.ABSENT_MODULE: lambda module, project: (
        f"imports {module} as it starts, "
        + (f"from {project}, which is not among the packages" if project else "and none of the packages has it")
    ),
    Cause.DROPPED_FROM_PYTHON: "needs {name}, which Python 3.{minor} dropped".format,
    Cause.DROPPED_IN_FUNCTIONS: lambda names, provider, bound: (
        f"uses {few(names)} inside functions, which {provider} lacks"
        + (f"; if you need those functions, add {bound}" if bound else "")
    ),
    Cause.CODE_NEEDS: lambda names, provider, bound: (
        f"needs {some(names)}, which {provider} lacks"
        + (f"; that takes {bound}" if bound else "; no release was found that would do")
    ),
    Cause.CODE_MAY_NEED: lambda names, provider, bound: (
        f"uses {some(names)} in a function or a branch, which {provider} lacks"
        + (f"; if that runs, add {bound}" if bound else "")
    ),
    Cause.CODE_IMPORTS: lambda modules: f"imports {listed(modules)}, which none of the wheels has",
    Cause.CODE_TOO_OLD: "needs {name}, and Python 3.{last} is the last to have that".format,
    Cause.CODE_UNREAD: "is not valid Python 3, and was left out".format,
    Cause.EMPTY_DEPENDENCY: "imports {module}, and {provider} has no code at all".format,
    Cause.OTHER_REGISTRY: (
        "derives a class from {base}, and looks for that in the pybind11 or nanobind registry {ours}; "
        "{provider} uses {theirs}"
    ).format,
    Cause.UNDER_LINKED: lambda count: (
        f"is under-linked: it names no library for {counted(count, 'symbol')} that it uses"
    ),
    Cause.ABSENT_DEPENDENCY: lambda soname, projects: (
        f"needs {soname}, and {listed(projects)}, which it requires, is not among the packages"
    ),
    Cause.FAILED_TRIAL: "was seen to fail in a trial: {error}".format,
    Cause.DOES_NOT_COMPILE: lambda provider, cuda: (
        f"does not compile against {provider}" + (f" with this machine's nvcc, of {cuda}" if cuda else "")
    ),
    GpuCause.NO_KERNELS: lambda gpus, present: (
        f"has no kernels that run on {listed(gpus, 'or')}: they are for {listed(present)}"
    ),
    GpuCause.NEWER_KERNELS: (
        "runs on {gpu} only through {code} from CUDA {cuda}, which needs driver {needed} or later, "
        "and the driver is {driver}"
    ).format,
    GpuCause.OLD_DRIVER: "needs CUDA {cuda}, so driver {needed} or later, and the driver is {driver}".format,
    GpuCause.OTHER_MAKER: lambda build, gpus: f"is part of a {build} build, which cannot use {listed(gpus, 'or')}",
    GpuCause.NOT_USUAL: lambda backend, gpus: (
        f"does not show its kernels, and builds for {backend} usually have none for {listed(gpus)}"
    ),
    GpuCause.ONLY_DETECTED: lambda driver, architectures, backend: (
        f"(on this machine; to lock for its GPU, give {gpu_options(Gpu(driver, architectures), backend)})"
    ),
    Circumstance.STATE_THE_GPU: "(name the GPU with --gpu-arch, for versions that agree on one CUDA)".format,
    Circumstance.MACHINE_MUST_HAVE: _MACHINES_TOOLKIT.format,
    Circumstance.SUPPLY_LIBRARY: (
        "--host-toolkit counts this machine's {soname}, and --allow-unlinked {package} goes without it".format
    ),
    Circumstance.IMPORTED_FIRST: (
        "when {package} is imported first, so that the library of the same name that it loads is used"
    ).format,
    Circumstance.INSTALLED_LAST: "when {package} is installed last, and overwrites {path}".format,
    Circumstance.SHADOWED: "{path}, on LD_LIBRARY_PATH, is loaded in place of the environment's own".format,
    Circumstance.NO_FALLBACK: "it is in /usr/lib, where dyld looks only for code from an SDK before 14".format,
    Circumstance.STRING_ABI: lambda is_new, library: (
        f"it was built for the {'new' if is_new else 'old'} C++11 string ABI "
        f"(_GLIBCXX_USE_CXX11_ABI={int(is_new)}), and {library} for the other one"
    ),
    Doubt.UNREADABLE: lambda path, reason: f"{path} cannot be read: {reason}" if path else reason,
    Doubt.SDIST: "it is an sdist, so whatever it compiles was not checked".format,
    Doubt.SOURCE_TREE: "it is a source tree, so whatever it compiles was not checked".format,
    Doubt.LEFT_OUT: "it {text}".format,
    Doubt.BUILT_FOR_OTHER: "its wheel was built against {then}, and the lock has {now}; lock again".format,
    Doubt.EDITABLE: "it is installed as editable, and its source folder was not checked".format,
    Doubt.NO_RECORD: "{folder} has no readable METADATA and RECORD to list its files".format,
    Doubt.NO_CONDA_RECORD: "its record in conda-meta cannot be read".format,
    Doubt.NOT_IN_PLAN: "it is needed and not in the plan; name the environment that has it with --python".format,
    Doubt.NATIVE_CODE: lambda why: f"its native code was not checked: {worded(why)}",
    Doubt.NO_ABI: "--no-abi was given".format,
    Doubt.NO_LOADER: "the loader of {platform} is not modelled".format,
    Doubt.NO_TABLES: "there are no tables for {platform}; save one with `abisolve host`".format,
    Stated.FRAMEWORK: lambda names: f"its requirements are taken as stated, since its build needs {listed(names)}",
    Stated.NO_PYTHON: "its requirements are taken as stated, since no Python {version} is here to build it".format,
    Stated.FAILED_BUILD: "its requirements are taken as stated, since its build fails on this machine".format,
    Stated.UNDECLARED: lambda names: (
        f"its build needs {listed(names)} and does not say so: pip cannot build it, and `--build` and `install` can"
    ),
    Stated.OTHER_PYTHON: (
        "it states no requirements, and no Python {version} is here, so they come from a build on another"
    ).format,
    Stated.OTHER_PLATFORM: "its requirements come from a build on {here}, and its setup.py tests the platform".format,
    Rejection.MALFORMED_NAME: "is a wheel variant or has a malformed name".format,
    Rejection.OTHER_PLATFORM: "is for another Python or platform".format,
    Rejection.NO_BINARY: "is ruled out by --no-binary".format,
    Rejection.ONLY_BINARY: "is an sdist, which --only-binary rules out".format,
    Rejection.BAD_LINK: "has a link that is not http or https".format,
    Rejection.OTHER_PYTHON: lambda wanted, target="": (
        f"requires Python {wanted}" + (target and f", and the target is {target}")
    ),
    Rejection.TOO_NEW: "is newer than --exclude-newer".format,
    Rejection.MALFORMED_REQUIREMENT: "has a malformed requirement in its metadata: {line}".format,
    Rejection.UNUSABLE_URL: "requires {name} by a URL that is of no use: {error}".format,
    Rejection.OTHER_METADATA: "has the metadata of {release}".format,
    Rejection.NOT_KEPT: "is not the version that is kept".format,
    Rejection.NO_NATIVE_CODE: "has no native code that can be checked".format,
    Rejection.MUCH_LESS_CODE: "has less than half the code of the release that failed, so it is no substitute".format,
    Rejection.NOT_FOR_ONE_MODULE: "is older, and no package goes back for one of its side modules".format,
    Rejection.NOT_A_WHEEL: "is an sdist, which cannot be checked".format,
    Rejection.NO_KERNELS: "has no GPU kernels at all".format,
    Rejection.UNREADABLE_OBJECTS: "has objects that cannot be read".format,
    Rejection.NO_PROJECT: _no_project,
    Rejection.NO_VERSION: lambda newest, note: (
        f"there is no such version{_aside(note)}" + (f"; the newest are {', '.join(newest)}" if newest else "")
    ),
    Rejection.NO_HASH: "no file of {release} has one of the given hashes".format,
    Rejection.YANKED: lambda release, reason: f"{release} was yanked" + (f" ({reason})" if reason else ""),
    Rejection.NO_FILE: _no_file,
    Rejection.NO_PREBUILT: _no_prebuilt,
    Rejection.NO_PAGE: "no page has a wheel of {name} for this platform in a version that is allowed".format,
    Rejection.ONE_INDEX: lambda index, backend: (
        (f"with --torch-backend {backend}" if backend else "by the project's settings")
        + f" it is taken from {index} alone"
    ),
    Notice.PURE_WHEEL: "{file} is locked to its pure-Python wheel, since no native wheel links".format,
    Notice.TO_BE_COMPILED: _to_be_compiled,
    Notice.UNCONFIRMED: lambda file, why: "\n    ".join(
        [f"warning: {file}: {worded(why)}", *dict(why.values).get("failure", "").splitlines()]
    ),
    Notice.FOR_CODE: lambda path, cause, has_wheel: (
        f"{path} {worded(cause)}" + ("" if has_wheel else ", which has no wheel for the target; an older Python may")
    ),
    Notice.CODE_OFFER: "{path} needs {name}, which the lock lacks; `abisolve fix --code {folder}` mends that".format,
    Notice.ADDED: "added {file}: {user} needs its {soname} and does not say so".format,
    Notice.UNDECLARED: "added {file}: {user} imports it and does not say so".format,
    Notice.BUILT: lambda file, against: f"{file} is built here" + (f", against {listed(against)}" if against else ""),
    Notice.NOT_BUILT_YET: lambda files: f"a real run would build {listed(files)}, and take the wheel's requirements",
    Notice.NIGHTLIES: lambda names: (
        f"the nightly pins ({', '.join(names)}) will expire: PyTorch's index keeps about 60 nightlies"
    ),
    Notice.YANKED: lambda file: f"{file} was yanked: {file.yanked or 'no reason was given'}",
    Notice.UNDATED: lambda releases: f"there is no upload time for {listed(releases)}, so the cut-off did not apply",
    Notice.NO_SUCH_EXTRA: "{file} has no extra named {extra}".format,
    Notice.OVERRIDES: "overrides can contradict what packages declare: install this lock with --no-deps".format,
    Notice.OMITTED: lambda names, hashes: (
        f"left out as asked: {listed(names)}"
        + ("; with hashes, pip refuses the lock unless that is installed already" if hashes else "")
    ),
    Notice.PIP_NEEDS_FLAG: lambda names: f"pip needs --no-require-hashes to install {listed(names)}, from source",
    Notice.NO_HASHES: lambda names: (
        f"the lock has no hashes, because pip refuses them beside {listed(names)}, from source"
    ),
    Notice.SAME_VERSION: (
        "{name} is another build of the same version, and pip would keep one that is installed: "
        "uninstall that first, or run `abisolve install --allow-replace {name} -r` on the lock"
    ).format,
    Notice.REPLACED: "{filename} was replaced under its name; the new file was checked and hashed".format,
    Notice.BACKEND: _backend,
    Notice.NOT_FROM_BACKEND: "{file} is from the usual indexes: the index of {backend} never built it".format,
    Notice.TAKEN_FROM_CONDA: "{file} is taken from conda, since no wheel of it links".format,
    Notice.BUILT_BY_CONDA: lambda files, brought: (
        f"taken from conda, where pip would have to compile: {listed(files)}"
        + (f"; that brings conda's {listed(brought)} too" if brought else "")
    ),
    Notice.CONDA_BUILD_UNFIT: lambda name, package, wheels, needs_cuda: (
        f"conda has {name}{'' if package == name else f' as {package}'}, but "
        + (
            f"that would replace {listed(wheels)} with conda's build"
            if wheels
            else "for CUDA alone: name the driver with --cuda-driver"
            if needs_cuda
            else "no build of it goes with the rest; to see why, list it under `dependencies`"
        )
    ),
    Notice.VERIFIED: lambda count, imports, in_part: (
        ("the trial passed only in part: " if in_part else "verified: ")
        + (f"{counted(count, 'shared object')} really loaded; {imports}" if count else imports)
    ),
    Notice.NOT_IMPORTED: lambda items: (
        "not imported, and taken to be optional: "
        + printable(some([f"{subject} ({why})" for subject, why in items], 4))
    ),
    Notice.UNSETTLED: "not settled by the trial: {package}: {subject}: {error}".format,
    Notice.PURE_IN_A_TRIAL: "{release} has only a pure-Python wheel for this Python, which works".format,
    Notice.FOR_THE_INSTALLER: "a lock cannot hold `{key}:` ({place}); give it to the installer with --{key}".format,
    Reason.REQUIRED: lambda by: f"required by {some(by)}",
    Reason.NEEDED_TO_LINK: lambda user, is_native: f"{user} needs a {'library' if is_native else 'module'} of it",
    Reason.NOT_REQUIRED: "nothing requires it now".format,
    Reason.OMITTED: "left out as asked".format,
    Reason.EXCLUDED: "{by} requires {requirement}".format,
    Reason.FAILS: lambda release, others, is_trial, is_native: (
        f"{release} {'failed in a trial' if is_trial else 'does not link' if is_native else 'does not import'}"
        + (f" with {listed(others)}" if others else "")
    ),
    Reason.OTHER_GPU: "{release} does not run on the target's GPU".format,
    Reason.UPGRADED: "an upgrade was asked for".format,
    Reason.GONE: lambda why: f"the old release cannot be had: {worded(why)}",
    Reason.OTHER_FILE: "its file is now {filename}, with another hash".format,
    Reason.OTHER_COMMIT: "{url} leads to another commit".format,
    Reason.OTHER_CHANGES: "the old release does not go with the rest of the new lock".format,
    Origin.OPTION: "named by {flag}".format,
    Origin.HEADER: "as {lock} says; name another to change it".format,
    Origin.VARIABLE: "from the active environment {folder} ({name})".format,
    Origin.FILE: "as {path} says".format,
    Origin.ENVIRONMENT: "from the environment {folder}".format,
    Origin.RANGE: "the nearest that {path} allows ({allowed})".format,
    Origin.PATH: "from {executable} on the PATH".format,
    Origin.RUNNING: "from the Python that runs abisolve".format,
    Origin.CONDA: "from conda's python {version}".format,
    Origin.CONDA_TO_CHOOSE: "with the Python that conda chooses for {path}".format,
    Origin.NOT_RUN: "{folder} is passed over, since no installed Python is behind it; --python would run it".format,
    Origin.NOT_ALLOWED: lambda python, origin: f"the project does not allow {python}, {worded(origin)}",
    Origin.ACTIVATED: "from {name}".format,
    Origin.MODULE: "which runs `python -m abisolve`".format,
    Origin.PIP: "which runs the pip on the PATH".format,
    Origin.FIRST_ON_PATH: "found on the PATH".format,
    AutoOrigin.NEWEST_WITH_WHEELS: lambda releases: f"the newest that has wheels of {some(releases, 3)}",
    AutoOrigin.NEWEST_WORKING: lambda minor, why: f"the newest that works, since on 3.{minor} {why}",
    AutoOrigin.NEWEST_ALLOWED: lambda path: "the newest that " + (f"{path} allows" if path else "abisolve knows"),
    AutoOrigin.NEWEST_INSTALLED: "the newest on this machine that serves the request".format,
    AutoOrigin.MOST_WHEELS: lambda releases: f"which lacks wheels of {some(releases, 3)}; no Python has them all",
    AutoOrigin.STILL_AUTO: "as --python-version auto chose it for {lock}; -U chooses again".format,
    AutoOrigin.NOT_INSTALLED: "no such Python was found on this machine".format,
    AutoOrigin.NONE_WORKS: "since --python-version auto found none that does better".format,
    AutoOrigin.LATER_PATCH: "it has to be {version} or later".format,
    Origin.ERROR: "from the paths in the error".format,
    Origin.NO_VERSION: "{path} has {text}, which names no version of CPython".format,
    Notice.NOT_CHOSEN: lambda word, names, flag: (
        f"left out: the {word}{'s' if len(names) > 1 else ''} {listed(names)}; give --{flag} NAME or --all-{flag}s"
    ),
    Notice.OUT_OF_DATE: "{lock} is out of date; the bounds are those that {manifest} needs as it stands".format,
    Notice.LONE_WHEELS: lambda names, lock: (
        f"{lock} has only prebuilt wheels of {listed(names)}, so it cannot be installed on other systems or Pythons"
    ),
    Notice.ALREADY_NEWEST: "not upgraded: {file} is the newest".format,
    Notice.NOT_COMPARED: "{manager} was not run, so the lock was not compared with {manifest}".format,
    Notice.KEPT_OPTIONS: lambda manager, options: (
        f"kept from the lock: {' '.join(options)}, which {manager}'s settings do not have; `{manager} lock` drops that"
    ),
    Installed.ENVIRONMENT: lambda python: f"on top of {python_and_origin(python)}",
    Installed.PLAN_LINE: "{text}".format,
    Installed.MISSING_FILES: lambda more: (
        f"was installed with it, and is missing{f', as are {more} more' if more > 1 else ', as is one more' * more}"
    ),
    Installed.NEW_SYSTEM_LIBRARY: "needs {soname}, which this machine lacks, and {working} works without it".format,
    Installed.NO_HASH_GIVEN: "has no --hash, which --require-hashes calls for".format,
    Installed.OTHER_INDEX: "left out: --index-url {url} in a file, since uv's own default index outranks it".format,
    Installed.OTHER_PYTHON: "left out: {setting}, which names another environment; use --python for that".format,
    Installed.WRONG_INDEX: "warning: the wheels are not as a symbol index says, so they were read themselves".format,
    Installed.NOT_IN_LOCK: lambda files: (
        f"not in the lock, since no index in use has the installed build: {some(list(map(str, files)))}"
    ),
    Installed.NO_BACKEND_INDEX: (
        "warning: the usual indexes were used, since that of the installed torch's backend {backend} failed: {error}"
    ).format,
    Installed.UNUSED_PERMISSION: "left out: --allow-replace {name}, since no such project is installed".format,
    Installed.OTHER_MARKER: "left out: {place}, since {marker} does not hold here".format,
    Ignored.EVERYTHING: "left out: everything, since no requirement applies to this target".format,
    Ignored.UPGRADE: "left out: --upgrade-package {name}, since no such project is in the lock".format,
    Ignored.HELD: "not upgraded: {file} is held by {holder}".format,
    Ignored.DROPPED_TARGETS: lambda names: f"no longer locked for {listed(names)}",
    Ignored.FORKS: lambda names: (
        f"gave up on finding one version of {listed([name.removeprefix(CONDA_PREFIX) for name in names])} for all"
    ),
    Ignored.BACKEND: "the torch backend {backend} is not used, since PyTorch builds none for a GPU there".format,
    Ignored.PLATFORMS: lambda names: (
        f"left out: the platform{'s' if len(names) > 1 else ''} {listed(names)}, since a lock is for one; "
        "lock each with --platform and -o"
    ),
    Ignored.SIGNATURE: lambda names: (
        f"left out: the signature{'s in the URLs' if len(names) > 1 else ' in the URL'} of {some(names)}, without "
        "which an installer may be refused; a requirements.txt needs none for a file of an index, and keeps a `${NAME}`"
    ),
    Ignored.KEY: "left out: `{key}:` ({place}), which this lock cannot hold".format,
    Ignored.UNKNOWN_KEY: "left out: `{key}:` ({place}), which is not a key of an environment file".format,
    Ignored.SETTING: "left out: `{key}` ({place}), for which abisolve has no counterpart".format,
    Ignored.NO_PREBUILT: lambda name, why: f"{name} is from the index, since {worded(why)}",
    Ignored.PRIVATE_PROJECT: (
        "no publisher was asked for {name}, since {index} may have a private project of that name"
    ).format,
    Ignored.SAME_SUBDIR: (
        "left out: the platform {name}; a lock has one for each subdir, and {first} comes first ({place})"
    ).format,
    Ignored.SUBDIR: "left out: the subdir {subdir} ({place}); the channel is read for {target}".format,
    Ignored.UNREAD_CODE: "left out of --code: {why}".format,
    Ignored.SELECTOR: (
        "left out: the selector [{selector}] ({place}), which abisolve cannot read; its line applies"
    ).format,
}
