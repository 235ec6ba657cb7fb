"""`install` is all or nothing: under signals, kill -9, a full disk and other installs."""

import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import packaging
import pytest

import abisolve as api
from kit import real
from kit.environments import Environment
from kit.interruptions import contents, releases, stopped_at
from kit.wheels import addon, core, tree, wheel

BOTH = pytest.mark.parametrize("installer", ["pip", "uv"])
OLD, NEW = {"addon": "1.0", "core": "1.0"}, {"addon": "2.0", "core": "2.0", "extra": "1.0"}


@pytest.fixture
def upgrade(index):
    """An environment with the old releases, and the words of the command that brings the new ones."""

    def make(installer="uv", **more):
        index.add(*releases("1.0"), *releases("2.0", **more))
        environment = Environment("env", *releases("1.0"), installer=installer)
        return environment, ["install", "--python", str(environment.folder), "addon==2.0", "extra"]

    return make


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("installer", "number", "step"),
    [("uv", signal.SIGINT, 20), ("uv", signal.SIGTERM, 45), ("uv", signal.SIGHUP, 30), ("pip", signal.SIGINT, 45)],
)
def test_a_signal_leaves_the_old_environment(upgrade, installer, number, step):
    environment, words = upgrade(installer)
    before = contents(environment.folder)
    done = run(*stopped_at(number, step, environment), *words)
    assert done.returncode in (130, -number), done.stderr
    assert contents(environment.folder) == before


@pytest.mark.parametrize(("installer", "step"), [("uv", 2), ("uv", 15), ("uv", 40), ("pip", 25), ("pip", 55)])
def test_after_kill_9_the_same_command_finishes_the_job(upgrade, abisolve, installer, step):
    environment, words = upgrade(installer)
    assert run(*stopped_at(signal.SIGKILL, step, environment), *words).returncode == -signal.SIGKILL
    outcome = abisolve(*words)
    assert outcome.code == 0, outcome.err
    assert (environment.versions, environment.error("import addon, extra")) == (NEW, None)
    assert all(real.holds(environment.site, dist) for dist in releases("2.0"))
    assert not [*environment.folder.glob(".abisolve*"), *environment.site.glob("core/only1")]


def test_after_kill_9_check_puts_the_old_environment_back_and_says_so(upgrade, abisolve):
    environment, words = upgrade()
    before = contents(environment.folder)
    run(*stopped_at(signal.SIGKILL, 30, environment), *words)
    assert environment.error("import addon") is not None
    outcome = abisolve("check", "--python", environment.folder)
    assert (outcome.code, "had been interrupted, and is now undone" in outcome.err) == (0, True), outcome.err
    assert contents(environment.folder) == before


def test_what_pip_mended_after_a_kill_is_not_undone(upgrade, abisolve):
    environment, words = upgrade()
    run(*stopped_at(signal.SIGKILL, 30, environment), *words)
    for folder in [*environment.site.glob("core*"), *environment.site.glob("addon*")]:
        shutil.rmtree(folder)
    mended = core("3.0", "core_a"), addon("3.0", "core_a")
    real.unpack(mended, environment.site)
    assert abisolve("check", "--python", environment.folder).code == 0
    assert environment.versions == {"addon": "3.0", "core": "3.0"}
    assert all(real.holds(environment.site, dist) for dist in mended)


def killed_at(step, work):
    """Do some work in a child that dies before its nth change to a file. Say whether it got that far."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] != 0
    steps = iter(range(step - 1))
    events = "os.rename", "os.remove", "os.rmdir", "os.mkdir", "shutil.copyfile"
    sys.addaudithook(lambda event, _: event in events and next(steps, None) is None and os._exit(9))
    try:
        work()
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("is_one_disk", [True, False])
def test_a_kill_at_every_step_of_a_transaction_and_then_of_its_recovery(is_one_disk, monkeypatch):
    from abisolve.environment.install import transaction

    prefix = Path("env").absolute()
    site, workspace = prefix / "site", prefix / ".abisolve-test"
    old = {"a/both.py": "1", "a/gone/old.py": "1", "a/form": "1", "b/form/inner": "1", "a-1.dist-info/RECORD": "1"}
    new = {"a/both.py": "2", "a/fresh/new.py": "2", "a/form/inner": "2", "b/form": "2", "a-2.dist-info/RECORD": "2"}
    states = [contents(tree(Path(name, "site"), files).parent) for name, files in (("old", old), ("new", new))]
    rename = os.replace

    def between_disks(source, destination):
        if (workspace in Path(source).parents) != (workspace in Path(destination).parents):
            raise OSError(errno.EXDEV, "another disk")
        rename(source, destination)

    def replace():
        coming = {site / path: workspace / "new" / path for path in new}
        transaction.replace_files(workspace, {site / path: "a" for path in old}, coming, [site])

    if not is_one_disk:
        monkeypatch.setattr(os, "replace", between_disks)
    outcomes, was_killed = [], True
    while was_killed:
        shutil.rmtree(prefix, ignore_errors=True)
        tree(site, old), tree(workspace / "new", new)
        was_killed = killed_at(len(outcomes) + 1, replace)
        killed_at(len(outcomes) % 17 + 1, lambda: transaction.recover(workspace, [prefix]))
        transaction.recover(workspace, [prefix])
        outcomes.append(states.index(contents(prefix)))
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(0), outcomes.count(1)) > 5


def test_a_journal_cannot_lead_out_of_the_environment(abisolve):
    environment = Environment("env", wheel("plain"))
    journal = {"leaving": [], "coming": ["../../mine.txt"], "sites": [], "records": [], "empty_folders": []}
    tree(".", {"mine.txt": "kept", "env/.abisolve-x/journal.json": json.dumps(journal)})
    outcome = abisolve("check", "--python", environment.folder)
    assert (outcome.code, "cannot be undone" in outcome.err, Path("mine.txt").read_text()) == (3, True, "kept")


@BOTH
def test_a_file_that_cannot_be_written_leaves_the_old_environment(upgrade, installer):
    environment, words = upgrade(installer, padding=8 << 20)
    before = contents(environment.folder)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))

    done = run(sys.executable, "-m", "abisolve", *words, preexec_fn=limit)
    assert (done.returncode, f"{installer} failed while installing" in done.stderr) == (3, True), done.stderr
    assert contents(environment.folder) == before


def test_a_second_install_waits_and_then_sees_the_first(index, abisolve):
    index.add(core("1.0", "core_a"), core("2.0", "core_b"), addon("1.0", "core_a"))
    environment = Environment("env", core("1.0", "core_a"))
    command = [sys.executable, "-m", "abisolve", "install", "--python", environment.folder, "core==2.0"]
    second = []

    def start_the_second(planned):
        second.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))
        next((line for line in second[0].stderr if "waiting for another install" in line), None)

    api.install(
        api.InstallRequest(requirements=["addon"], settings=api.Settings(python=environment.python)),
        on_plan=start_the_second,
    )
    said = second[0].communicate()[1]
    assert environment.error("import addon") is None
    assert (second[0].returncode, "core_a" in said) == (1, True)


def test_a_change_by_another_installer_meanwhile_stops_the_install(index):
    index.add(core("1.0", "core_a"), core("2.0", "core_b"))
    environment = Environment("env", core("1.0", "core_a"))
    request = api.InstallRequest(requirements=["core==2.0"], settings=api.Settings(python=environment.python))
    with pytest.raises(api.AccessError, match="another program has changed the environment"):
        api.install(request, on_plan=lambda planned: real.unpack([addon("1.0", "core_a")], environment.site))
    assert environment.error("import addon") is None


def test_an_install_works_outside_the_main_thread(upgrade):
    environment, _ = upgrade()
    request = api.InstallRequest(requirements=["addon==2.0", "extra"], settings=api.Settings(python=environment.python))
    thread = threading.Thread(target=api.install, args=[request])
    thread.start(), thread.join()
    assert environment.versions == NEW


def test_a_package_that_was_moved_and_linked_back_is_replaced_and_restored_there(upgrade, abisolve):
    environment, words = upgrade()
    (environment.site / "core").symlink_to(shutil.move(environment.site / "core", Path("big disk").absolute()))
    before = contents("big disk")
    run(*stopped_at(signal.SIGKILL, 30, environment), *words)
    assert (abisolve("check", "--python", environment.folder).code, contents("big disk")) == (0, before)
    assert (abisolve(*words).code, environment.error("import addon")) == (0, None)
    assert not Path("big disk/only1").exists()


@pytest.mark.parametrize("step", [3, 6, 9, 12, 1000])
def test_a_link_to_the_users_source_is_never_written_through(index, abisolve, step):
    index.add(wheel("tool", "2.0", {"tool/__init__.py": "x = 2", "tool/more.py": ""}))
    source = tree("source", {"__init__.py": "x = 1", "more.py": "mine = True"}).absolute()
    environment, before = Environment("env", wheel("tool", files={"tool": ""})), contents(source)
    (environment.site / "tool").unlink()
    (environment.site / "tool").symlink_to(source)
    words = "install", "--python", environment.folder, "tool==2.0", "--allow-replace=tool"
    run(*stopped_at(signal.SIGKILL, step, environment), *words)
    assert (abisolve(*words).code, contents(source)) == (0, before)
    assert environment.error("import tool; assert tool.x == 2") is None


def test_abisolve_starts_again_though_it_was_replacing_its_own_dependency(index, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # bytecode would add steps before the kill
    folder = Path(packaging.__file__).parent
    files = {str(path.relative_to(folder.parent)): path.read_bytes() for path in folder.rglob("*.py")}
    index.add(wheel("packaging", "90.0", files), wheel("packaging", "91.0", files))
    environment = Environment("env", wheel("packaging", "90.0", files))
    others = tree("others", {"README": ""}).absolute()
    for path in folder.parent.iterdir():
        if path != folder and not path.name.endswith("-info"):
            (others / path.name).symlink_to(path)
    (environment.site / "tools.pth").write_text(f"{others}\n{Path(api.__file__).parents[1]}\n")
    command = stopped_at(signal.SIGKILL, 25, environment)[1:]
    run(environment.python, *command, "install", "--python", environment.folder, "packaging==91.0")
    assert environment.error("import packaging.specifiers, packaging.markers") is not None
    done = run(environment.python, "-m", "abisolve", "check", "--python", environment.folder)
    assert (done.returncode, environment.versions) == (0, {"packaging": "90.0"}), done.stderr
