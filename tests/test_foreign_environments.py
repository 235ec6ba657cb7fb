"""The folder of another system's environment is judged from its files, and nothing in it is run."""

import json
import struct
import sys
from pathlib import Path

import pytest

from abisolve.targets.interpreter import probed
from kit import macho, pe, real
from kit.environments import Environment
from kit.wheels import addon, core, tree, wheel

WINDOWS, MAC, ALPINE = "win_amd64", "macosx_11_0_arm64", "musllinux_1_2_x86_64"
SYSTEMS = [pytest.param(WINDOWS, marks=pe.needs_pe_tools), pytest.param(MAC, marks=macho.needs_macho_tools)]


def native(name, version, platform, files, requires=()):
    contents = {f"{name}/__init__.py": "".join(f"import {other}\n" for other in requires) + "from . import _ext\n"}
    return wheel(name, version, contents | files, requires, tag=f"cp38-abi3-{platform}")


def provider(platform, version, defines):
    """`core`, whose own module brings in its library."""
    if platform == WINDOWS:
        library = pe.library("core.dll", defines)
        return native(
            "core", version, platform, {"core/core.dll": library, "core/_ext.pyd": pe.module(needs=[library])}
        )
    library = macho.library("@rpath/libcore.dylib", defines)
    module = macho.module(needs=["@rpath/libcore.dylib"], rpath="@loader_path")
    return native("core", version, platform, {"core/libcore.dylib": library, "core/_ext.abi3.so": module})


def extension(platform, uses):
    if platform == WINDOWS:
        files = {"addon/_ext.pyd": pe.module(needs={"core.dll": uses})}
    else:
        files = {"addon/_ext.abi3.so": macho.module(uses=uses, needs={"@rpath/libcore.dylib": uses})}
    return native("addon", "1.0", platform, files, ["core"])


def launcher(machine=0x8664):
    """The head of a python.exe."""
    return b"MZ".ljust(60, b"\0") + struct.pack("<I4sH", 64, b"PE", machine)


def venv(platform, *dists, config="version = 3.12.4"):
    """A virtual environment in `env`, as it is after a copy to this machine. Return its site-packages."""
    if platform == WINDOWS:
        tree("env", {"pyvenv.cfg": f"home = C:\\Python312\r\n{config}\r\n", "Scripts/activate.bat": ""})
        Path("env/Scripts/python.exe").write_bytes(launcher())
        site = Path("env/Lib/site-packages")
    else:
        home = "/opt/homebrew/bin" if platform == MAC else "/no/such/bin"
        tree("env", {"pyvenv.cfg": f"home = {home}\n{config}\n", "bin/activate": ""})
        Path("env/bin/python").symlink_to(f"{home}/python3.12")
        site = Path("env/lib/python3.12/site-packages")
    site.mkdir(parents=True)
    real.unpack(dists, site)
    return site


@pytest.mark.parametrize("platform", SYSTEMS)
def test_a_sound_environment_passes(abisolve, platform):
    venv(platform, provider(platform, "1.0", "core_a"), extension(platform, "core_a"))
    for named in ("env", "env/Scripts/python.exe" if platform == WINDOWS else "env/bin/python"):
        done = abisolve("check", "--python", named)
        assert done.code == 0, done.out + done.err
        assert "checked 3 shared objects: all link" in done.err
        assert f"CPython 3.12 on {platform.partition('_')[0]}" in done.err


@pytest.mark.parametrize("platform", SYSTEMS)
def test_a_fault_is_named_with_a_repair_to_run_there(abisolve, index, platform):
    old, new = provider(platform, "1.0", "core_a"), provider(platform, "2.0", "core_b")
    index.add(old, new, extension(platform, "core_a"), core("1.5", "core_a"))
    venv(platform, new, extension(platform, "core_a"))
    done = abisolve("check", "--python", "env")
    assert done.code == 1
    assert "addon/_ext" in done.out
    assert "core_a" in done.out
    assert "to mend it: python -m pip install core==1.0\n" in done.out

    planned = abisolve("install", "--python", "env", "--dry-run", "addon")
    assert planned.code == 0, planned.err
    assert "replace core 2.0 with 1.0" in planned.out


@pytest.mark.parametrize("command", [["install", "six"], ["install", "-n", "--verify", "six"], ["verify"]])
def test_what_has_to_run_it_is_refused(abisolve, command):
    venv(WINDOWS)
    done = abisolve(*command, "--python", "env")
    assert done.code == 2
    assert "is CPython 3.12 on win_amd64, which cannot be run here" in done.err


@pe.needs_pe_tools
def test_what_windows_leaves_in_site_packages_is_no_fault(abisolve):
    """Some installers write backslashes in RECORD, and pip leaves what it could not delete under a name with `~`."""
    site = venv(WINDOWS, provider(WINDOWS, "2.0", "core_b"), extension(WINDOWS, "core_b"))
    record = site / "core-2.0.dist-info/RECORD"
    record.write_text(record.read_text().replace("/", "\\"), newline="\r\n")
    left = {"METADATA": "Metadata-Version: 2.2\nName: core\nVersion: 1.0\n", "RECORD": "core/old.dll,,\n"}
    tree(site / "~ore-1.0.dist-info", left)
    done = abisolve("check", "--python", "env")
    assert done.code == 0, done.out + done.err
    assert "checked 3 shared objects: all link" in done.err


@pe.needs_pe_tools
@pytest.mark.parametrize(("defines", "code"), [("core_a", 0), ("core_b", 1)])
def test_a_conda_prefix_of_windows_has_its_libraries_in_library_bin(abisolve, defines, code):
    packages = {
        "python-3.10.14": {"python.exe": launcher()},
        "libcore-1.0": {"Library/bin/core.dll": pe.library("core.dll", defines)},
        "addon-1.0": {
            "Lib/site-packages/addon/__init__.py": b"from . import _ext",
            "Lib/site-packages/addon/_ext.pyd": pe.module(needs={"core.dll": "core_a"}),
        },
    }
    for release, files in packages.items():
        name, version = release.split("-")
        depends = ["libcore", "python"] * (name == "addon")
        record = {"name": name, "version": version, "subdir": "win-64", "files": [*files], "depends": depends}
        tree("env", {f"conda-meta/{release}-0.json": json.dumps(record), **dict.fromkeys(files, "")})
        for path, data in files.items():
            Path("env", path).write_bytes(data)
    done = abisolve("check", "--python", "env", "--offline")
    assert done.code == code, done.out + done.err
    assert "CPython 3.10 on win_amd64" in done.err
    assert ("core_a" in done.out) == bool(code)


@pytest.mark.parametrize(("machine", "platform"), [(0x14C, "win32"), (0xAA64, "win_arm64")])
def test_the_launcher_tells_the_machine(machine, platform):
    venv(WINDOWS, config="implementation = CPython\r\nuv = 0.9.0\r\nversion_info = 3.13.1")
    Path("env/Scripts/python.exe").write_bytes(launcher(machine))
    python = probed("env")
    assert (str(python.version), python.platform.name, python.executable) == ("3.13.1", platform, None)
    assert f".cp313-{platform}.pyd" in python.suffixes


def test_a_mac_is_as_new_as_its_wheels_need():
    tags = {"one": "macosx_10_9_universal2", "two": "macosx_10_13_x86_64", "three": "macosx_15_0_x86_64"}
    venv(MAC, *(wheel(name, tag=f"py3-none-{tag}") for name, tag in tags.items()))
    assert probed("env").platform.tags[0] == "macosx_15_0_x86_64"


def test_a_copy_from_alpine_is_not_taken_for_the_python_that_its_link_finds_here():
    site = venv(ALPINE, wheel("one", tag=f"py3-none-{ALPINE}"), config="version = 3.9.19")
    site.parent.rename("env/lib/python3.9")
    Path("env/bin/python").unlink()
    Path("env/bin/python").symlink_to(sys.executable)
    python = probed("env")
    assert (str(python.version), python.platform.loader, python.executable) == ("3.9.19", "musl", None)


@pe.needs_pe_tools
def test_wheels_for_windows_do_not_make_an_environment_of_this_machine_foreign():
    environment = Environment("env", provider(WINDOWS, "1.0", "core_a"))
    python = probed(str(environment.folder))
    assert python.executable
    assert python.platform.system == "linux"


def test_an_environment_of_this_machine_that_has_lost_its_python_is_an_error(abisolve):
    venv(ALPINE, core("1.0", "core_a"), addon("1.0", "core_a"))
    done = abisolve("check", "--python", "env")
    assert done.code == 2
    assert "no Python that runs here" in done.err


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("", "does not say which CPython it has"),
        ("implementation = PyPy\r\nversion = 3.10.14", "does not say which CPython it has"),
        ("version = 3.12.4\r\ninclude-system-site-packages = true", "the packages of its base interpreter"),
    ],
)
def test_a_folder_that_does_not_tell_enough_is_refused(abisolve, config, words):
    venv(WINDOWS, config=config)
    done = abisolve("check", "--python", "env")
    assert done.code == 2
    assert words in done.err


@pytest.mark.parametrize("config", ["version = 3.12.4", "version = 3.12.4\r\ninclude-system-site-packages = true", ""])
def test_a_projects_venv_from_windows_does_not_choose_the_target(lock, index, config):
    """WSL and containers see the `.venv` that Windows made in a shared folder."""
    index.add(core("1.0", "core_a"))
    venv(WINDOWS, config=config)
    Path("env").rename(".venv")
    assert lock("core").runs("import core")
