"""Make the `Target` that the settings describe."""

from dataclasses import replace

from abisolve.data.rules_file import load_rules
from abisolve.index.pytorch import check_backend
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.package import Host
from abisolve.model.remarks import Doubt, Origin, Remark
from abisolve.model.request import Settings
from abisolve.model.target import Gpu, HostKind, Platform, System, Target
from abisolve.targets import gpu, interpreter
from abisolve.targets.hosts import machine_host, promised_host
from abisolve.targets.hosts.this_machine import DiskObjects, library_path, package_managers
from abisolve.targets.platforms import parse_platform
from abisolve.targets.python_choice import PythonChoice, refuse_other_python, with_open_markers

_PACKAGE_MANAGERS = {"glibc": ("apt", "dnf"), "musl": ("apk",), "dyld": ("brew",)}


def choose_target(settings: Settings, choice: PythonChoice, disk: DiskObjects, like: Platform | None = None) -> Target:
    """The target that the settings describe.

    `like` replaces this machine's platform, for a lock that was made on a similar machine with another glibc.
    """
    if settings.host and (settings.platform or settings.python):
        raise InputError("--host describes the whole target, so it cannot be given with --platform or --python")
    rules = load_rules(settings.rules)
    stated_gpu = gpu.parse_gpu(settings.cuda_driver, settings.gpu_arch)
    host: Host | None = None
    host_gpu: Gpu | None
    if settings.host:
        from abisolve.targets.hosts.profile import read_profile  # imported late, to keep the loader out of a warm run

        kind = HostKind.PROFILE
        chosen, host, host_gpu, identity = read_profile(settings.host, settings, rules)
    else:
        platform = parse_platform(settings.platform) if settings.platform else None
        chosen = interpreter.adjusted(choice.real, choice.version, platform)
        if like:
            chosen = replace(chosen, platform=like)
        # This machine can stand for one with an older glibc, and not for one with a newer.
        is_newer = (chosen.platform.glibc or 0) > (choice.real.platform.glibc or 0)
        kind = HostKind.POLICY if settings.platform or is_newer or not choice.real.executable else HostKind.THIS_MACHINE
        is_checked = chosen.platform.loader and not settings.no_abi
        if is_checked and kind is HostKind.POLICY:
            host = promised_host(chosen, rules, any_newer=not settings.platform)
        elif is_checked:
            host = machine_host(chosen, disk, rules, is_ignored=None if settings.host_toolkit else rules.is_toolkit)
        host_gpu = Gpu() if platform else None
        identity = repr((chosen.executable, library_path(), settings.platform))
    chosen = with_open_markers(settings, choice, chosen)
    refuse_other_python(settings, chosen)
    implies_auto = settings.torch_channel or settings.torch_index_url or stated_gpu.is_known
    backend = settings.torch_backend or ("auto" if implies_auto else "pypi")
    check_backend(backend)
    unchecked = _why_unchecked(settings, chosen.platform, host)
    allowed = (text.partition(":") for text in settings.allow_unlinked)
    # Advice names the package managers that are here, or else the usual ones.
    present = package_managers() if kind is HostKind.THIS_MACHINE and chosen.platform.system == "linux" else ()
    return Target(
        interpreter=chosen,
        rules=rules,
        host=None if unchecked else host,
        unchecked=unchecked,
        identity=f"{identity} {settings.host_toolkit}",
        backend=None if backend in ("auto", "pypi") else backend,
        chooses_backend=backend == "auto",
        is_auto=backend == "auto",
        gpu=stated_gpu if stated_gpu.is_known else host_gpu,
        allow_unlinked=tuple((normal_name(name), glob or "*") for name, _, glob in allowed),
        system=System(kind, present or _PACKAGE_MANAGERS.get(chosen.platform.loader or "", ()), chosen.platform.system),
        origins=(Origin.OPTION(flag="--host"),) if settings.host else (choice.origin, *choice.passed_over),
    )


def _why_unchecked(settings: Settings, platform: Platform, host: Host | None) -> Remark | None:
    """The reason that links cannot be checked for this target. None if they can."""
    if settings.no_abi:
        return Doubt.NO_ABI()
    if platform.loader is None:
        return Doubt.NO_LOADER(platform=platform.name)
    return Doubt.NO_TABLES(platform=platform.name) if host is None else None
