"""`install` and `lock --keep-installed`: what stays, what goes, and what is said first."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import abisolve as api
from kit import real
from kit.environments import Environment
from kit.native import module
from kit.torches import extension, runtime, torch
from kit.wheels import addon, buildable, core, package, sdist, tree, wheel

BOTH = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.fixture
def addons(cores):
    """Each release of the extension links against other releases of `core`, and all declare a bare `core`."""
    cores.add(addon("1.0", "core_a"), addon("2.0", "core_b"), addon("3.0", "core_c"))
    return cores


def editable(environment, dist, pointer):
    """Install a wheel as an editable install would leave it. `pointer` has the files that lead to its folder."""
    real.unpack([dist], Path("source").absolute())
    record = json.dumps({"url": Path("source").absolute().as_uri(), "dir_info": {"editable": True}})
    files = pointer | {f"{dist.name}-{dist.version}.dist-info/direct_url.json": record}
    real.unpack([wheel(dist.name, dist.version, files)], environment.site)


@BOTH
def test_the_extension_that_fits_is_added_and_nothing_is_replaced(addons, install, installer):
    environment = Environment("env", core("1.0", "core_a"), installer=installer)
    kept = {path: mark for path, mark in environment.snapshot().items() if "/core" in str(path)}
    assert "add addon 1.0\nkeep core 1.0\n" in install(environment, "addon", "-n").out
    outcome = install(environment, "addon")
    assert outcome.out.endswith(f"installed with {installer}: 1 package added, none replaced\n")
    assert (environment.site / "addon-1.0.dist-info/INSTALLER").read_text().strip() == installer
    assert not (environment.site / "addon-1.0.dist-info/direct_url.json").exists()
    assert kept.items() <= environment.snapshot().items()
    assert environment.error("import addon") is None
    assert install(environment, "addon").out.endswith("nothing to do: the environment meets the request\n")


@BOTH
def test_exactly_the_checked_file_is_installed(index, install, installer, monkeypatch):
    fitting, preferred = addon("1.0", "core_a", build="1"), addon("1.0", "core_c", build="2")
    index.add(fitting, preferred)
    monkeypatch.setenv("PIP_FIND_LINKS", str(preferred.save(Path("rivals").absolute()).parent))
    monkeypatch.setenv("UV_FIND_LINKS", os.environ["PIP_FIND_LINKS"])
    environment = Environment("env", core("1.0", "core_a"), installer=installer)
    assert install(environment, "addon").code == 0
    assert real.holds(environment.site, fitting)


@BOTH
def test_a_forced_move_is_said_first_and_takes_the_other_extensions_along(addons, install, installer):
    addons.add(addon("1.0", "core_a", "other"), addon("2.0", "core_c", "other"))
    bystanders = addon("1.0", "core_a", "other"), wheel("plain")
    environment = Environment("env", core("1.0", "core_a"), *bystanders, installer=installer)
    lines = install(environment, "addon==3.0").out.splitlines()
    assert [line.partition(":")[0] for line in lines[:3]] == [
        "replace core 1.0 with 4.0",
        "replace other 1.0 with 2.0",
        "add addon 3.0",
    ]
    assert "core_c" in lines[0]
    assert environment.versions == {"addon": "3.0", "core": "4.0", "other": "2.0", "plain": "1.0"}
    assert environment.error("import addon, other") is None


def test_a_request_that_would_break_an_installed_package_is_refused(addons, install):
    other = addon("1.0", "core_a", "other")
    addons.add(other)
    outcome = install(Environment("env", core("1.0", "core_a"), other), "addon==3.0")
    assert (outcome.code, "other 1.0" in outcome.err, "core_a" in outcome.err) == (1, True, True)
    assert "addon==2.0" in outcome.err.splitlines()[-1]


def test_a_newer_release_is_held_back_until_it_is_asked_for(index, install):
    index.add(*(wheel("base", v) for v in ("1.0", "2.0")), wheel("app", "1.0", requires=["base"]))
    index.add(wheel("app", "2.0", requires=["base>=2"]))
    environment = Environment("env", wheel("base"))
    assert "held back: app 1.0 (not 2.0, which requires base>=2), to keep base 1.0" in install(environment, "app").out
    assert "held back: app 1.0" in install(environment, "-U", "app").out
    assert install(environment, "app>=2", "-n").out.splitlines()[:2] == [
        "replace app 1.0 with 2.0: requirements:1 requires app>=2",
        "replace base 1.0 with 2.0: app 2.0 requires base>=2",
    ]


def test_upgrade_takes_the_newest_that_fits(addons, install):
    environment = Environment("env", core("2.0", "core_a core_b"), addon("1.0", "core_a"))
    assert "replace addon 1.0 with 3.0" in install(environment, "-U", "addon", "--no-abi", "-n").out
    assert install(environment, "-U", "addon").code == 0
    assert environment.versions == {"addon": "2.0", "core": "2.0"}


def test_an_extension_does_not_go_back_to_pure_python_to_keep_its_provider(cores, install):
    cores.add(wheel("addon", "0.1", requires=["core"]), addon("3.0", "core_c", requires=["core>=4"]))
    changes = install(Environment("env", core("1.0", "core_a")), "addon", "-n", "--json").json["changes"]
    assert {(one["name"], one["after"], one["before"]) for one in changes} == {
        ("addon", "3.0", None),
        ("core", "4.0", "1.0"),
    }


def test_no_index_is_asked_about_what_stays(addons, install):
    environment = Environment("env", core("1.0", "core_a"), package("private", ext=module()))
    assert install(environment, "addon", "-n").code == 0
    assert not [request.path for request in addons.log if "private" in request.path]


def vendor_build(environment):
    real.unpack([core("1.0+vendor", "core_a")], environment.site)


def rebuild_under_a_public_version(environment):
    real.unpack([core("1.0", "core_a core_z")], environment.site)


def editable_on_the_path(environment):
    editable(environment, core("1.0", "core_a"), {"core.pth": f"{Path('source').absolute()}\n"})


def editable_with_a_hook(environment):
    hook = (
        f"MAPPING: dict[str, str] = {{'core': {str(Path('source/core').absolute())!r}}}\n"
        "import os, sys; sys.path.append(os.path.dirname(MAPPING['core']))"
    )
    files = {"__editable___core_finder.py": hook, "core.pth": "import __editable___core_finder\n"}
    editable(environment, core("1.0", "core_a"), files)


def package_of_the_system(environment):
    dist = core("1.0", "core_a")
    real.unpack([dist], environment.site)
    info = (environment.site / "core-1.0.dist-info").rename(environment.site / "core-1.0.egg-info")
    (info / "RECORD").unlink()
    (info / "METADATA").rename(info / "PKG-INFO")


def conda_package(environment):
    real.unpack([core("1.0", "core_a")], environment.site)
    paths = [str(path.relative_to(environment.folder)) for path in environment.site.glob("core*/**/*")]
    record = {"name": "pycore", "version": "1.0", "files": paths, "depends": []}
    tree(environment.folder, {"conda-meta/pycore-1.0-0.json": json.dumps(record)})


@pytest.mark.parametrize(
    ("add_core", "said"),
    [
        (vendor_build, "a build that no index in use has"),
        (rebuild_under_a_public_version, "a build that no index in use has"),
        (editable_on_the_path, "an editable install"),
        (editable_with_a_hook, "an editable install"),
        (package_of_the_system, "installed with no list of its files"),
        (conda_package, "a conda package"),
    ],
)
def test_a_build_that_no_index_has_is_read_from_disk_and_kept(addons, install, add_core, said):
    environment = Environment("env")
    add_core(environment)
    refused = install(environment, "addon==3.0")
    assert (refused.code, said in refused.err) == (1, True), refused.err
    assert refused.err.endswith("add --allow-replace core\n")
    assert "replace core 1.0" in install(environment, "addon==3.0", "--allow-replace=core", "-n").out
    assert install(environment, "addon", "--strict", "--verify").out.startswith("add addon 1.0\n")
    assert environment.error("import addon") is None


@pytest.mark.parametrize(
    "namesake", [wheel("addon", "9.0"), sdist("addon", "9.0", files=buildable("addon", prelude="1/0"))]
)
def test_the_users_own_project_is_not_traded_for_its_namesake_on_an_index(cores, install, namesake):
    cores.add(namesake)
    environment = Environment("env", core("1.0", "core_a"))
    editable(environment, addon("1.0", "core_a"), {"addon.pth": f"{Path('source').absolute()}\n"})
    outcome = install(environment, "core==4.0")
    assert (outcome.code, "addon 1.0" in outcome.err, "core_a" in outcome.err) == (1, True, True), outcome.err
    assert "9.0" not in outcome.err
    assert namesake.metadata or not cores.sent(namesake)


def test_two_ordinary_packages_go_before_one_build_that_no_index_has(index, install):
    index.add(*(wheel(name, "2.0") for name in ("own", "one", "two")), wheel("one"), wheel("two"))
    index.add(wheel("app", "2.0", requires=["own>=2"]), wheel("app", "1.0", requires=["one>=2", "two>=2"]))
    environment = Environment("env", wheel("own", "1.0+here"), wheel("one"), wheel("two"))
    assert install(environment, "app", "--allow-replace=own").code == 0
    assert environment.versions == {"app": "1.0", "one": "2.0", "own": "1.0+here", "two": "2.0"}


def test_a_torch_with_a_backend_gets_its_extensions_from_that_index(index, servers, install):
    channel = servers()
    channel.like_pytorch()
    channel.add(extension("torchvision", "0.21.0+cpu", requires=["torch==2.6.0"]), folder="whl/cpu")
    index.add(extension("torchvision", "0.22.0", "at_new"), torch("2.7.0", "at_new"))
    environment = Environment("env", torch("2.6.0+cpu"))
    mirror = "--torch-index-url", f"{channel.root}/whl"
    assert "is used with --torch-backend cpu" in install(environment, "torchvision", "-i", index.url).err
    channel.intercept = lambda handler: handler.reply(500)
    assert (
        "a build for cpu, whose index could not be read"
        in install(environment, "torchvision", *mirror, "--retries=0").err
    )
    channel.intercept = lambda handler: False
    assert install(environment, "torchvision", *mirror).code == 0
    assert environment.versions == {"torch": "2.6.0+cpu", "torchvision": "0.21.0+cpu"}


def test_the_old_torchs_toolkit_wheel_may_be_overwritten_unless_another_package_needs_it(index, install):
    path = "nvidia/cudnn/lib/libcudnn.so.9"
    old, new = runtime("nvidia-cudnn-cu12", "9.1", path, "old"), runtime("nvidia-cudnn-cu13", "9.2", path, "new")
    first, user = (
        torch("2.5.0", requires=[old.name]),
        wheel("user", requires=[f"{old.name}; extra == 'gpu'"], headers=["Provides-Extra: gpu"]),
    )
    index.add(old, new, first, user, torch("2.11.0", requires=[new.name]))
    assert install(Environment("shared", first, old, user), "torch>=2.11").code == 1
    environment = Environment("env", first, old)
    assert "overwrite nvidia-cudnn-cu12 9.1, which nothing will require" in install(environment, "torch>=2.11").out
    assert real.holds(environment.site, new)


def test_an_old_fault_is_a_warning_until_the_request_needs_that_package(addons, install):
    addons.add(wheel("plain"), wheel("app", requires=["addon"]))
    unmet = wheel("needy", requires=["absent", "core<1"])
    environment = Environment("env", core("4.0", "core_c"), addon("2.0", "core_b"), unmet)
    outcome = install(environment, "plain", "--strict")
    assert "warning: broken before, and left so: addon 2.0" in outcome.out
    assert environment.versions == {"addon": "2.0", "core": "4.0", "needy": "1.0", "plain": "1.0"}
    assert "1 package added, 1 replaced" in install(environment, "app").out
    assert environment.error("import addon") is None


def test_a_library_of_the_replaced_release_does_not_count(index, install):
    old = core("1.0", "core_a", "libcore.so.1")
    user = package("user", ext=module(needs=["libcore.so.1"], rpath="$ORIGIN/../core/lib"), requires=["core"])
    index.add(old, user, core("2.0", "core_a", "libcore.so.2"))
    outcome = install(Environment("env", old, user), "core>=2")
    assert (outcome.code, "libcore.so.1" in outcome.err) == (1, True)


def test_files_folders_and_urls(addons, install):
    files = buildable("project", ["addon"])
    files["pyproject.toml"] += '[project]\nname = "project"\nversion = "1.0"\ndependencies = ["addon"]\n'
    tree("project", files)
    renamed = wheel("renamed", renamed="1.0+cu12")
    addons.add(renamed, folder="elsewhere")
    Path("limits.txt").write_text("addon<2\n")
    Path("wanted.txt").write_text(f"{addons.file_url(renamed, 'elsewhere')}\nother; os_name == 'nt'\n")
    environment = Environment("env", core("2.0", "core_a core_b"))
    outcome = install(environment, "-r", "wanted.txt", "-e", "project", "-c", "limits.txt")
    assert "left out: wanted.txt:2" in outcome.out, outcome.err
    assert environment.versions == {"core": "2.0"} | dict.fromkeys(["addon", "project", "renamed"], "1.0")
    # A notebook's cell is run again and again.
    assert install(environment, "-r", "wanted.txt", "-e", "project", "-n").code == 0


def source_of(built, prelude=""):
    """An sdist whose build gives this wheel. With a prelude, it has to be built to learn its metadata, too."""
    files = buildable(built.name, prelude=prelude)
    files["backend.py"] += (
        "def build_wheel(folder, *_, **__):\n"
        f"    open(folder + '/{built.filename}', 'wb').write({built.data!r})\n    return {built.filename!r}\n"
    )
    return sdist(built.name, files=files if prelude else files | {"PKG-INFO": built.metadata})


def test_an_sdist_is_built_with_what_is_installed_and_then_checked(index, install):
    index.add(source_of(addon("1.0", "core_a"), prelude="import core"), source_of(addon("1.0", "core_c", "other")))
    environment = Environment("env", core("1.0", "core_a"))
    refused = install(environment, "other")
    assert (refused.code, "core_c" in refused.err, "add --no-build-isolation" in refused.err) == (1, True, True)
    assert install(environment, "addon", "--no-build-isolation").code == 0
    assert environment.error("import addon") is None


def test_nothing_is_installed_until_every_file_is_fetched_and_built(addons, install):
    failing = buildable("source", prelude="raise SystemExit('no compiler')")
    addons.add(sdist("source", files=failing | {"PKG-INFO": wheel("source").metadata}))
    environment = Environment("env", core("1.0", "core_a"))
    assert "no compiler" in install(environment, "addon==3.0", "source").err
    Path("hashed.txt").write_text(f"{wheel('plain').save(Path('dist'))} --hash=sha256:{'0' * 64}\n")
    assert "hashed.txt:1: hash mismatch" in install(environment, "addon==3.0", "-r", "hashed.txt").err


def test_a_password_reaches_neither_the_output_nor_the_environment(addons, install):
    environment = Environment("env", core("1.0", "core_a"), installer="pip")
    outcome = install(environment, "addon", "--json", "-i", addons.url.replace("//", "//user:hunter2@"))
    records = "".join(path.read_text() for path in environment.site.glob("addon-*/*") if path.is_file())
    assert (outcome.json["installer"], "hunter2" in outcome.out + outcome.err + records) == ("pip", False)


@pytest.mark.parametrize(
    ("words", "variables", "code", "said"),
    [
        ([], {}, 2, "nothing to install"),
        (["addon=1"], {}, 2, "a version is pinned with `==`"),
        (["-r", "absent.txt"], {}, 2, "absent.txt"),
        (["addon", "--python-version=3.9"], {}, 2, "its own target"),
        (["addon", "--verify-with=("], {}, 2, "takes Python code"),
        (["addon"], {"PIP_TARGET": "elsewhere"}, 2, "pip's `target` setting"),
        (["unheard-of"], {}, 1, "unheard-of"),
    ],
)
def test_bad_input(addons, install, monkeypatch, words, variables, code, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    outcome = install(Environment("env"), *words)
    assert (outcome.code, said in outcome.err) == (code, True), outcome.err


ONLY_A_TRIAL_SEES = "if __name__: from base import old"


def test_a_trial_moves_the_new_package_before_an_installed_one(index, install):
    bases = [package("base", "1.0", before="old = 1"), package("base", "2.0")]
    apps = [package("app", v, before=code, requires=["base"]) for v, code in [("1.0", ""), ("2.0", ONLY_A_TRIAL_SEES)]]
    broken = package("broken", before="raise OSError", requires=["base"])
    index.add(*bases, *apps, broken)
    environment = Environment("env", bases[1], broken)
    assert install(environment, "app", "--verify", "-n").out.startswith("add app 1.0\nkeep base 2.0\n")
    assert install(environment, "app==2.0", "--verify").out.startswith("replace base 2.0 with 1.0: ")
    assert environment.error("import app") is None
    assert install(environment, "app", "--verify-with", "import app; app.absent").code == 1


def test_a_trial_sees_what_a_replacement_does_to_the_other_packages(index, install):
    bases = [package("base", f"{n}.0", before="old = 1" if n < 3 else "") for n in (1, 2, 3)]
    user = package("user", before=ONLY_A_TRIAL_SEES, requires=["base"])
    index.add(*bases, user)
    environment = Environment("env", bases[0], user)
    assert install(environment, "base>=2", "--verify").code == 0
    assert environment.versions == {"base": "2.0", "user": "1.0"}


def test_from_a_notebook_cell_into_the_active_environment(addons):
    environment = Environment("env", core("1.0", "core_a"))
    command = [sys.executable, "-m", "abisolve", "install", "addon==3.0", "--python", environment.python]
    variables = os.environ | {"VIRTUAL_ENV": str(environment.folder)}
    # Nothing ever comes on this stdin, so a prompt would hang.
    silent, writer = os.pipe()
    for words in ([Path(sys.executable).with_name("abisolve"), "install", "addon"], command):
        done = subprocess.run(words, stdin=silent, capture_output=True, text=True, env=variables, timeout=60)
        assert (done.returncode, "installed with uv" in done.stdout) == (0, True), done.stderr
    os.close(silent), os.close(writer)
    assert environment.versions == {"addon": "3.0", "core": "4.0"}


def test_in_a_kernel_the_module_means_its_own_python_and_not_the_servers(addons):
    server, kernel = Environment("server"), Environment("kernel", core("1.0", "core_a"))
    (kernel.site / "tools.pth").write_text("\n".join(sys.path))
    variables = os.environ | {"VIRTUAL_ENV": str(server.folder), "JPY_PARENT_PID": "1"}
    subprocess.run(
        [kernel.python, "-m", "abisolve", "install", "addon"], env=variables, check=True, capture_output=True
    )
    assert (server.versions, "addon" in kernel.versions) == ({}, True)


def test_a_python_call_installs_into_its_own_process_and_says_when_to_restart(addons):
    addons.add(wheel("plain"), wheel("plain", "2.0"))
    environment = Environment("env", core("1.0", "core_a"), wheel("plain"), installer="pip")
    (environment.site / "tools.pth").write_text("\n".join(sys.path))
    code = (
        "import abisolve, plain\n"
        "result = abisolve.install(abisolve.InstallRequest(requirements=['addon', 'plain>=2']))\n"
        "import addon\n"
        "raise SystemExit(result.summary)"
    )
    assert environment.error(code).endswith("1 replaced; restart Python, which has imported the old plain")


def test_the_caller_sees_the_plan_first_and_can_stop_it(addons, capfd):
    environment = Environment("env", core("1.0", "core_a"))
    before = environment.snapshot()

    def refuse(planned):
        raise LookupError([change.before for change in planned.changes], planned.installer)

    request = api.InstallRequest(requirements=["addon==3.0"], settings=api.Settings(python=environment.python))
    with pytest.raises(LookupError) as stop:
        api.install(request, on_plan=refuse)
    assert stop.value.args == ([None, "1.0"], None)
    assert (environment.snapshot(), capfd.readouterr()) == (before, ("", ""))


@pytest.mark.parametrize(("version", "pins"), [("1.0", {"core": "1.0"}), ("1.0+vendor", {})])
def test_the_same_solve_as_a_lock(addons, lock, version, pins):
    environment = Environment("env", core(version, "core_a"), wheel("unrelated"), installer="pip")
    outcome = lock("addon", "--keep-installed", "--python", environment.folder)
    assert (outcome.pins, "not in the lock" in outcome.err) == ({"addon": "1.0", **pins}, not pins)
    assert lock("addon", "--keep-installed", "--python", environment.folder, "--check").code == 0
    subprocess.run([environment.python, "-m", "pip", "install", "-qr", "requirements.txt"], check=True)
    assert (environment.versions["core"], environment.error("import addon")) == (version, None)


def test_a_lock_replaces_a_vendors_build_only_when_it_is_named(addons, lock, refused):
    options = "--keep-installed", "--python", Environment("env", core("1.0+vendor", "core_a")).folder
    assert "add --upgrade-package core" in refused(1, "addon==3.0", *options)
    outcome = lock("addon==3.0", *options, "-P", "core")
    assert (outcome.pins["core"], "replace core 1.0+vendor" in outcome.err) == ("4.0", True)


def test_a_lock_holds_the_provider_that_metadata_omits(index, lock):
    provider = torch("2.5.1")
    index.add(provider, torch("2.6.0", "at_new"))
    index.add(extension("demo", "1.0", requires=()), extension("demo", "2.0", "at_new", requires=()))
    outcome = lock("demo", "--keep-installed", "--python", Environment("env", provider).folder)
    assert outcome.pins == {"demo": "1.0", "torch": "2.5.1"}


def test_a_repair_spares_a_vendors_build_or_says_that_it_goes(cores, abisolve):
    cores.add(addon("2.0", "core_b"))
    environment = Environment("env", core("1.0+vendor", "core_a"), addon("2.0", "core_b"))
    command = abisolve("check", "--python", environment.folder, "--json").json["repair"]
    assert " -m abisolve install " in command
    assert command.endswith("--allow-replace=core core==3.0")
    cores.add(addon("1.0", "core_a"))
    assert abisolve("check", "--python", environment.folder, "--json").json["repair"].endswith("install addon==1.0")
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert environment.error("import addon") is None
