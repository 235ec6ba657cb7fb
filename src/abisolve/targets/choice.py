"""From the options to a `Target`."""

from dataclasses import replace

from abisolve.data.rules_file import load_rules
from abisolve.index.pytorch import check_backend
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.package import Host
from abisolve.model.remarks import Doubt, Origin, Remark
from abisolve.model.request import Settings
from abisolve.model.rules import Rules
from abisolve.model.target import Gpu, HostKind, Interpreter, Platform, System, Target
from abisolve.targets import gpu, interpreter
from abisolve.targets.hosts import machine_host, promised_host
from abisolve.targets.machine import DiskObjects, library_path, package_managers
from abisolve.targets.platforms import parse_platform
from abisolve.targets.python_choice import PythonChoice, as_described, refuse_other_python

_PACKAGE_MANAGERS = {"glibc": ("apt", "dnf"), "musl": ("apk",), "dyld": ("brew",)}


def choose_target(settings: Settings, choice: PythonChoice, disk: DiskObjects, like: Platform | None = None) -> Target:
    """The target that the settings describe. `like` is the platform of a machine like this one, with another glibc."""
    if settings.host and (settings.platform or settings.python):
        raise InputError("--host describes the whole target, so it cannot be given with --platform or --python")
    rules = load_rules(settings.rules)
    stated_gpu = gpu.parse_gpu(settings.cuda_driver, settings.gpu_arch)
    is_gpu_stated = stated_gpu.is_known
    host: Host | None
    host_gpu: Gpu | None
    if settings.host:
        from abisolve.targets.profile import read_profile

        profile = read_profile(settings.host, settings.python_version, rules, settings.host_toolkit)
        chosen, host, host_gpu, identity = profile.interpreter, profile.host, profile.gpu, profile.identity
    else:
        platform = parse_platform(settings.platform) if settings.platform else None
        chosen = interpreter.adjusted(choice.real, choice.version, platform)
        if like:
            chosen = replace(chosen, platform=like)
        host = _host(settings, chosen, choice.real, disk, rules)
        host_gpu = Gpu() if platform else None
        identity = repr((chosen.executable, library_path(), settings.platform))
    chosen = as_described(settings, choice, chosen)
    refuse_other_python(settings, chosen)
    implies_auto = settings.torch_channel or settings.torch_index_url or is_gpu_stated
    backend = settings.torch_backend or ("auto" if implies_auto else "pypi")
    check_backend(backend)
    unchecked = _why_unchecked(settings, chosen.platform, host)
    allowed = (text.partition(":") for text in settings.allow_unlinked)
    return Target(
        interpreter=chosen,
        rules=rules,
        host=None if unchecked else host,
        unchecked=unchecked,
        identity=f"{identity} {settings.host_toolkit}",
        backend=None if backend in ("auto", "pypi") else backend,
        chooses_backend=backend == "auto",
        is_auto=backend == "auto",
        gpu=stated_gpu if is_gpu_stated else host_gpu,
        allow_unlinked=tuple((normal_name(name), glob or "*") for name, _, glob in allowed),
        system=_system(_host_kind(settings, chosen, choice.real), chosen.platform),
        origins=(Origin.OPTION(flag="--host"),) if settings.host else (choice.origin, *choice.passed_over),
    )


def _host(settings: Settings, chosen: Interpreter, python: Interpreter, disk: DiskObjects, rules: Rules) -> Host | None:
    """This machine or what the platform promises, whichever stands for the target. None if links are not checked."""
    if settings.no_abi or chosen.platform.loader is None:
        return None
    if _host_kind(settings, chosen, python) is HostKind.POLICY:
        return promised_host(chosen, rules, any_newer=not settings.platform)
    return machine_host(chosen, disk, rules, is_ignored=None if settings.host_toolkit else rules.is_toolkit)


def _host_kind(settings: Settings, chosen: Interpreter, python: Interpreter) -> HostKind:
    if settings.host:
        return HostKind.PROFILE
    # This machine can stand for one with an older glibc, and not for one with a newer.
    is_newer = (chosen.platform.glibc or 0) > (python.platform.glibc or 0)
    return HostKind.POLICY if settings.platform or is_newer or not python.executable else HostKind.THIS_MACHINE


def _system(kind: HostKind, platform: Platform) -> System:
    own = package_managers() if kind is HostKind.THIS_MACHINE and platform.system == "linux" else ()
    return System(kind, own or _PACKAGE_MANAGERS.get(platform.loader or "", ()), platform.system)


def _why_unchecked(settings: Settings, platform: Platform, host: Host | None) -> Remark | None:
    if settings.no_abi:
        return Doubt.NO_ABI()
    if platform.loader is None:
        return Doubt.NO_LOADER(platform=platform.name)
    return Doubt.NO_TABLES(platform=platform.name) if host is None else None
