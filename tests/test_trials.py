"""`lock --verify`: what counts as a failure, how it is mended, and what a trial leaves behind."""

import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import abisolve as api
from abisolve.facts.extract.main_modules import main_modules
from abisolve.trial import version_search
from kit.environments import Environment
from kit.native import SUFFIX, module
from kit.wheels import addon, buildable, package, sdist, wheel

OLD_NAME = "def triu(): pass"
UNSEEN = "if __name__: "  # the files do not show that what follows is run, so only a trial finds its fault
USES_IT = f"{UNSEEN}from base import triu"


def day(number):
    return f"{2000 + number}-01-01T00:00:00Z"


def history(name, count, last_good, good=OLD_NAME, bad="", dated=True, **more):
    """Releases 1.0 to `count`.0, a year apart."""
    for n in range(1, count + 1):
        when = {"upload_time": day(n)} if dated else {}
        yield package(name, f"{n}.0", before=good if n <= last_good else bad, **when, **more)


def app(before=USES_IT, requires=("base",), version="1.0", year=3, name="app", **more):
    return package(name, version, before=before, requires=requires, upload_time=day(year), **more)


def tried(outcome):
    return [line.partition(":")[0].removeprefix("tried ") for line in outcome.err.splitlines() if line[:6] == "tried "]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every trial must leave its temporary folder empty."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    yield folder
    assert not list(folder.glob("abisolve-*"))


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise RuntimeError('version mismatch')", "RuntimeError: version mismatch"),
        ("import sys; print('twice registered', file=sys.stderr); os.abort()", "(Aborted), after: twice registered"),
        ("ctypes.string_at(0)", "signal 11"),
        ("raise SystemExit(0)", "SystemExit: 0"),
        ("os._exit(0)", "a call of exit(0)"),
        ("import undeclared", "no package in the lock has undeclared"),
    ],
)
def test_any_failed_import_is_refused_with_its_cause(index, refused, code, said):
    index.add(app(code, ()))
    error = refused(1, "app", "--verify")
    assert ("app 1.0: `import app` fails" in error, said in error) == (True, True), error


def test_a_native_dependency_counts_though_nothing_imports_it(index, refused, lock, abisolve):
    index.add(app("", ["pure", "native"]), package("pure", before="1/0"), package("native", ext=module(), before="1/0"))
    error = refused(1, "app", "--verify")
    assert ("`import native` fails" in error, "import pure" in error) == (True, False)
    lock("app")
    assert [item["path"] for item in abisolve("verify", "requirements.txt", "--json").json["failures"]] == ["native"]


@pytest.mark.parametrize(("other", "code"), [("_ext_avx2", 0), ("_extra", 1)])
def test_a_build_for_another_processor_is_not_imported_beside_the_chosen_one(index, lock, other, code):
    """proxsuite imports one of three, and a second would abort on registering the same types."""
    aborts = module("unused", code=f"void abort(void); void *PyInit_{other}(void) {{ abort(); }}")
    index.add(package("demo", ext=module(), files={f"demo/{other}{SUFFIX}": aborts}))
    assert lock("demo", "--verify", "--strict").code == code


def test_a_module_at_the_top_level_is_imported(index, refused):
    raises = (
        "extern void *PyExc_RuntimeError; void PyErr_SetString(void *, const char *);"
        'void *PyInit_flat(void) { PyErr_SetString(PyExc_RuntimeError, "version mismatch"); return 0; }'
    )
    index.add(wheel("flat", files={f"flat{SUFFIX}": module("other", code=raises), "flat/__init__.pyi": ""}))
    assert "`import flat` fails: RuntimeError: version mismatch" in refused(1, "flat", "--verify")


@pytest.mark.parametrize(
    ("code", "want"),
    [
        ("raise RuntimeError('Found no NVIDIA driver on your system')", "a GPU"),
        ("ctypes.CDLL('libnowhere.so.1')", "a system library"),
        ("raise OSError('NoSuchAudio library not found')", "a system library"),
        ("raise KeyError('DISPLAY')", "a display"),
    ],
)
def test_what_the_machine_lacks_moves_nothing(index, lock, monkeypatch, code, want):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "")
    index.add(*history("base", 2, 1, bad=code), app("import base", year=1))
    outcome = lock("app", "--verify")
    assert (outcome.pins["base"], f"app: app: for want of {want}" in outcome.err) == ("2.0", True), outcome.err


def test_what_a_user_would_not_import_is_no_failure(index, lock):
    files = dict.fromkeys(["tests/__init__.py", "docs/conf.py", "release.py", "app/plots/__init__.py"], "import absent")
    index.add(app("", (), ext=module(), files=files | {f"app/plots/_fast{SUFFIX}": module("_fast")}))
    index.add(wheel("kit", files={"one/__init__.py": "", "two/__init__.py": "import absent"}))
    outcome = lock("app\nkit", "--verify")
    assert (outcome.code, "verified: 2 shared objects" in outcome.err) == (0, True), outcome.err


@pytest.mark.parametrize(
    ("project", "paths", "expected"),
    [
        ("pyyaml", "yaml/__init__.py _yaml/__init__.py", "yaml"),
        ("matplotlib", "matplotlib/__init__.py pylab.py mpl_toolkits/axes/__init__.py", "matplotlib"),
        ("protobuf", "google/protobuf/__init__.py google/_upb/_message.abi3.so", "google.protobuf"),
        ("cuda-core", "cuda/core/__init__.py tests/__init__.py", "cuda.core"),
        ("pillow", "PIL/__init__.py selftest.py examples/__init__.py pillow.libs/libz.so.1", "PIL"),
        ("pysocks", "socks.py sockshandler.py", "socks"),
        ("build", "build/__init__.py", "build"),
        ("runtime", "lib/libruntime.so data/plugin.py", ""),
    ],
)
def test_the_main_modules_of_a_project(project, paths, expected):
    assert main_modules(project, paths.split()) == expected.split()


def test_a_dropped_name_is_mended_in_few_trials_and_stays_mended(index, lock):
    index.add(*history("base", 20, 13), app())
    outcome = lock("app", "--verify", "-v")
    assert (outcome.pins, tried(outcome)) == ({"app": "1.0", "base": "13.0"}, ["base 13.0"])
    text = outcome.text
    assert "held by app 1.0: not 20.0, where `import app` was seen to fail in a trial: ImportError: cannot" in text
    assert "abisolve-" not in text
    assert outcome.runs("import app")
    assert lock("app").text == text.replace(" --verbose", "")
    assert lock("app", "--check").code == 0
    assert lock("app", "-U").pins["base"] == "20.0"


@pytest.mark.parametrize("has_uv", [True, False])
def test_it_mends_with_no_dates_and_with_either_installer(index, lock, monkeypatch, has_uv):
    if not has_uv:
        monkeypatch.setattr(shutil, "which", lambda *words, **more: None)
    index.add(*history("base", 4, 1 if has_uv else 3, dated=False), app())
    assert lock("app", "--verify").pins["base"] == ("1.0" if has_uv else "3.0")


def test_the_suspect_of_a_crash_is_among_what_was_imported(index, lock):
    index.add(*history("base", 4, 2, "new = 0", "new = 1"), *history("other", 4, 4))
    index.add(app("import other, base\nif base.new: os.abort()", ["base", "other"], year=1))
    assert lock("app", "--verify").pins == {"app": "1.0", "base": "2.0", "other": "4.0"}


def test_one_failure_behind_another(index, lock):
    index.add(*history("base", 6, 4), *history("other", 6, 5))
    index.add(app(f"{USES_IT}\n{UNSEEN}import other; other.triu", ["base", "other"]))
    assert lock("app", "--verify").pins == {"app": "1.0", "base": "4.0", "other": "5.0"}


def test_an_old_release_that_hides_another_failure_is_still_raised(index, lock):
    index.add(*history("base", 1, 1, requires=["other<2"]), *list(history("base", 6, 4))[1:], *history("other", 6, 3))
    index.add(app(f"{USES_IT}\n{UNSEEN}import other; other.triu", ["base", "other"], year=1))
    assert lock("app", "--verify").pins == {"app": "1.0", "base": "4.0", "other": "3.0"}


def test_two_packages_that_must_move_together(index, lock):
    index.add(*(one for name in ("a", "b", "c") for one in history(name, 3, 2, "new = 0", "new = 1")))
    index.add(app("import a, b, c\nassert a.new + b.new == 0", ["a", "b", "c"], year=1))
    assert lock("app", "--verify").pins == {"app": "1.0", "a": "2.0", "b": "2.0", "c": "3.0"}


def test_the_pins_of_the_user_hold(index, lock, refused):
    index.add(*history("base", 4, 2), app(version="2.0"))
    error = refused(1, "app\nbase>=3", "--verify")
    assert ("tried base 3.0" in error, "requirements.in:2 keeps base to >=3" in error) == (True, True), error
    index.add(app("import base", version="1.0"))
    assert lock("app\nbase==4.0", "--verify", "--rebuild").pins == {"app": "1.0", "base": "4.0"}


def test_an_earlier_pin_that_is_too_old_moves_up(index, lock):
    index.add(*history("base", 3, 1, good="", bad=OLD_NAME), app())
    assert lock("base==1.0").pins == {"base": "1.0"}
    assert lock("app", "--verify").pins["base"] == "3.0"


def test_a_failure_is_not_escaped_through_an_sdist_or_an_empty_release(index, refused):
    index.add(sdist("app", "0.9"), wheel("app", "0.8", files={}), app("1/0", ()))
    assert "ZeroDivisionError" in refused(1, "app", "--verify")


def test_a_module_that_is_gone_is_sought_only_where_it_once_was(index, lock):
    index.add(package("tools", "1.0", files={"resources/__init__.py": ""}), package("tools", "2.0"), package("shim"))
    index.add(package("base", "1.0", requires=["shim"]), package("base", "2.0"), *history("other", 5, 5))
    index.add(app(f"{UNSEEN}import resources, shim", ["other", "base"]))
    outcome = lock("app\ntools", "--verify", "-v")
    assert outcome.pins == {"app": "1.0", "base": "1.0", "other": "5.0", "shim": "1.0", "tools": "1.0"}
    assert not any("other" in line for line in tried(outcome))


def test_a_known_project_that_is_imported_and_not_required_is_added_and_kept(index, lock):
    index.add(app(f"{UNSEEN}import six", ()), package("six"), package("other"))
    outcome = lock("app", "--verify")
    assert outcome.pins == {"app": "1.0", "six": "1.0"}
    assert "added six 1.0: app imports it" in outcome.err
    text = outcome.text
    assert lock("app").text == text
    assert lock("app", "-U").runs("import app")
    assert lock("other").pins == {"other": "1.0"}


def test_an_added_project_is_held_where_it_still_has_the_module(index, lock):
    for number in (1, 2, 3):
        files = {"setuptools/__init__.py": ""} | ({"pkg_resources/__init__.py": ""} if number < 3 else {})
        index.add(wheel("setuptools", f"{number}.0", files, upload_time=day(number)))
    index.add(app(f"{UNSEEN}import pkg_resources", (), year=1))
    assert lock("app", "--verify").pins == {"app": "1.0", "setuptools": "2.0"}


def test_the_last_release_with_a_module_is_tried_before_that_of_the_time(index, lock):
    """The pkg_resources of gevent 22's time cannot read the metadata of today's zope.event."""
    for number in range(1, 9):
        code = "raise LookupError('no such distribution')" if number < 6 else "x = 1"
        files = {"setuptools/__init__.py": ""} | ({"pkg_resources/__init__.py": code} if number < 8 else {})
        index.add(wheel("setuptools", f"{number}.0", files, upload_time=day(number)))
    index.add(app(f"{UNSEEN}import pkg_resources", ["setuptools"], year=3))
    outcome = lock("app", "--verify", "-v")
    assert (outcome.pins["setuptools"], tried(outcome)) == ("7.0", ["setuptools 7.0"])


def test_an_undeclared_import_behind_another_failure(index, lock):
    index.add(*history("base", 5, 3), app(f"{USES_IT}\n{UNSEEN}import six"), package("six"))
    assert lock("app", "--verify").pins == {"app": "1.0", "base": "3.0", "six": "1.0"}


def test_an_older_release_that_lacks_a_library_mends_nothing(index, refused):
    index.add(*history("base", 2, 1, good="ctypes.CDLL('libnowhere.so.1')"), app(year=1))
    assert "cannot import name 'triu'" in refused(1, "app", "--verify")


def test_a_side_module_that_nothing_mends_is_left_unsettled(index, lock, refused):
    late = {
        f"app/late{SUFFIX}": module("late", code="__attribute__((constructor)) void go(void) { __builtin_trap(); }")
    }
    index.add(app("", (), ext=module(), files=late))
    assert "not settled by the trial: app: app/late" in lock("app", "--verify").err
    assert "signal" in refused(1, "app", "--verify", "--strict")


def test_an_object_that_is_allowed_not_to_link_is_no_failure(cores, lock):
    cores.add(addon("1.0", "core_z"))
    assert lock("addon", "--verify", "--allow-unlinked=addon").pins["core"] == "4.0"


def test_the_search_has_a_limit(index, refused, monkeypatch):
    monkeypatch.setattr(version_search, "MAX_TRIALS", 2)
    index.add(*history("base", 9, 0), app())
    assert "gave up after 2 trials" in refused(1, "app", "--verify")


def test_the_smoke_line(index, lock, refused, abisolve):
    index.add(*history("base", 5, 4), app("", files={"app/_late.py": USES_IT}))
    assert lock("app", "--verify").pins["base"] == "5.0"
    assert abisolve("verify", "requirements.txt", "--verify-with", "import app._late").code == 1
    outcome = lock("app", "--verify-with", "import app._late")
    assert (outcome.pins["base"], "import app._late" in outcome.text) == ("4.0", False)
    assert "takes Python code" in refused(2, "app", "--verify-with", "import")
    error = refused(1, "app", "--verify-with", "slip")
    assert ("the smoke line fails: NameError" in error, "tried" in error) == (True, False)
    result = api.lock(api.LockRequest(requirements=["base"], verify_with="import base; base.triu()"))
    assert [(one.version, one.moved_from) for one in result.packages] == [("4.0", "5.0")]


def test_the_smoke_line_imports_the_users_code(index, lock, refused, abisolve, tmp_path):
    index.add(*history("base", 2, 1))
    (tmp_path / "train.py").write_text("import base\ndef run(): getattr(base, 'tri' + 'u')")
    options = "--verify-with", "import train; train.run()", "--python-version", f"3.{sys.version_info.minor}"
    error = refused(1, "base", *options)
    assert ("only if --code names" in error, error.count("trial of"), "patch release" in error) == (True, 1, False)
    assert lock("base", *options, "--code", ".").pins == {"base": "1.0"}
    assert abisolve("verify", "requirements.txt", *options[:2]).code == 0
    assert not (tmp_path / "__pycache__").exists()


def test_the_error_that_a_lazy_module_hides_is_shown(index, lock):
    lazy = "def __getattr__(name):\n    if name != 'App': raise AttributeError(name)\n    import app._real"
    index.add(*history("base", 2, 1), app(lazy, files={"app/_real.py": "import base\ngetattr(base, 'tri' + 'u')"}))
    outcome = lock("app", "--verify-with", "from app import App")
    assert (outcome.pins["base"], "has no attribute 'triu'" in outcome.err) == ("1.0", True), outcome.err


def test_a_file_that_two_packages_share_survives_a_change(index, lock):
    index.add(package("base", "1.0", before=OLD_NAME, upload_time=day(1)))
    index.add(package("base", "2.0", files={"shared.py": ""}, upload_time=day(9)))
    index.add(app(f"import shared\n{USES_IT}", files={"shared.py": ""}))
    assert lock("app", "--verify").pins["base"] == "1.0"


def test_results_are_cached_and_progress_is_told(index, tmp_path):
    counter = tmp_path / "imports"
    index.add(*history("base", 3, 2), app(f"open({str(counter)!r}, 'a').write('.')\n{USES_IT}", year=1))

    def run(**more):
        events = []
        api.lock(api.LockRequest(requirements=["app"], verify=True, **more), events.append)
        assert all(event.done >= event.total for event in {event.task: event for event in events}.values())
        return {event.task for event in events}, counter.read_text()

    tasks, imports = run()
    assert {"downloading", "installing", "importing", "a trial with base 2.0"} <= tasks
    downloads = len([request for request in index.log if ".whl" in str(request)])
    tasks, again = run()
    assert ("installing" in tasks, again) == (False, imports)
    assert len([request for request in index.log if ".whl" in str(request)]) == downloads
    assert run(verify_with="pass")[1] != imports


def test_credentials_reach_no_lock_and_no_message(index, lock, monkeypatch):
    monkeypatch.setenv("DEMO_TOKEN", "made-up-token")
    leak = "raise ValueError(os.environ['DEMO_TOKEN'] + ' at https://me:made-up-word@example.invalid/')"
    index.add(*history("base", 2, 1, bad=leak), app(year=1))
    outcome = lock("app", "--verify", "-vv")
    assert ("a trial: ValueError\n" in outcome.text, "made-up" in outcome.text + outcome.err) == (True, False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_folder_and_no_process(index, tmp_path, number):
    # The import and a child of its own hold a pipe open, so its end says that both are gone.
    os.mkfifo(pipe := tmp_path / "pipe")
    index.add(
        app(f"import time\nout = open({str(pipe)!r}, 'wb', 0)\nif os.fork(): out.write(b'.')\ntime.sleep(99)", ())
    )
    Path("requirements.in").write_text("app\n")
    child = subprocess.Popen(
        [sys.executable, "-m", "abisolve", "lock", "--verify"],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    with open(pipe, "rb", 0) as stream:
        assert stream.read(1) == b"."
        child.send_signal(number)
        assert child.wait(60) == (130 if number == signal.SIGINT else -number)
        assert select.select([stream], [], [], 60)[0]
        assert stream.read(1) == b""
    assert not Path("requirements.txt").exists()


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_lock_is_tried_without_build_isolation_if_asked(index, lock, is_stated):
    stated = {"PKG-INFO": wheel("source").metadata} if is_stated else {}
    index.add(sdist("source", files=buildable("source", prelude="import helper") | stated))
    options = ["--verify", "--python", Environment("env", wheel("helper", "1.0", {"helper.py": ""})).python]
    isolated = lock("source", *options)
    assert (isolated.code > 0, "No module named 'helper'" in isolated.err) == (True, True), isolated.err
    assert lock("source", *options, "--no-build-isolation").pins == {"source": "1.0"}
