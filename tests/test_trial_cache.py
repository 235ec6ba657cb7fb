"""When a cached trial is used again, and what of a trial reaches a lock or the cache."""

import os
from pathlib import Path

import pytest

from abisolve.model.trial_results import error_summary
from kit.managers import Project
from kit.native import library
from kit.wheels import package

SECRET = "made-up-hunter2"


def in_cache(text):
    return any(text.encode() in path.read_bytes() for path in Path("cache").rglob("*") if path.is_file())


def test_a_trial_runs_again_when_a_variable_has_changed(index, lock, monkeypatch):
    index.add(package("app", before="assert os.environ.get('APP_MODE') != 'broken'"))
    codes = []
    for mode in ("fine", "broken", SECRET):
        monkeypatch.setenv("APP_MODE", mode)
        codes.append(lock("app", "--verify").code)
    assert (codes, in_cache(SECRET)) == ([0, 1, 0], False)


def test_what_a_shell_changes_by_itself_does_not_count(index, lock, monkeypatch, tmp_path):
    counter = tmp_path / "imports"
    index.add(package("app", before=f"open({str(counter)!r}, 'a').write(os.environ.get('OLDPWD', '.'))"))
    lock("app", "--verify")
    imports = counter.read_text()
    monkeypatch.setenv("OLDPWD", "elsewhere")
    assert (lock("app", "--verify").code, counter.read_text(), set(imports)) == (0, imports, {"."})


@pytest.mark.parametrize("is_on_path", [True, False])
def test_a_trial_runs_again_when_a_library_of_the_host_has_changed(index, lock, monkeypatch, tmp_path, is_on_path):
    (path := tmp_path / "host/libhost.so").parent.mkdir()
    if is_on_path:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(path.parent), prepend=os.pathsep)
    code = f"try: host = ctypes.CDLL({path.name if is_on_path else str(path)!r})\nexcept OSError: pass\nelse: host.good"
    index.add(package("app", before=code))
    codes = [lock("app", "--verify").code]
    for symbol in ("bad", "good", "bad"):
        path.write_bytes(library("libhost.so", symbol))
        codes.append(lock("app", "--verify").code)
    assert codes == [0, 1, 0, 1]


def test_a_refusal_never_comes_from_the_cache(index, lock, tmp_path):
    (flag := tmp_path / "flag").touch()
    index.add(package("app", before=f"assert not os.path.exists({str(flag)!r}), 'the whole text'"))
    assert ["the whole text" in lock("app", "--verify").err for _ in range(2)] == [True, True]
    flag.unlink()
    assert lock("app", "--verify").code == 0


@pytest.mark.parametrize(
    ("output", "code", "said"),
    [
        ("requirements.txt", "raise ValueError('cannot log in with ' + os.environ['DB_PASS'])", "ValueError"),
        ("pylock.toml", f"raise OSError('read from a file: {SECRET}'[:-1] + '2')", "OSError"),
        ("requirements.txt", "print(os.environ['DB_PASS'], flush=True); os.abort()", "signal 6 (Aborted)"),
        ("requirements.txt", "getattr(os, os.environ['WORD'])", "AttributeError"),
    ],
)
def test_only_what_was_picked_out_of_an_error_is_stored(index, lock, monkeypatch, output, code, said):
    monkeypatch.setenv("DB_PASS", SECRET)
    monkeypatch.setenv("WORD", "made_up_word")
    index.add(package("base", "1.0"), package("base", "2.0", before=code))
    index.add(package("app", before="import base", requires=["base"]))
    outcome = lock("app", "--verify", "--json", "-o", output)
    text = Path(output).read_text()
    assert said in text.partition("was seen to fail in a trial")[2]
    for secret in (SECRET, "made_up_word"):
        assert (secret in text + outcome.out + outcome.err, in_cache(secret)) == (False, False)


def test_fix_stores_no_more_and_runs_no_check_unasked(index, abisolve, monkeypatch):
    monkeypatch.setenv("DB_PASS", SECRET)
    index.add(package("base", "1.0"), package("base", "2.0", before="raise ValueError(os.environ['DB_PASS'])"))
    index.add(package("app", before="import base", requires=["base"]))
    project = Project("uv", index, monkeypatch)
    project.write("app")
    project.run("lock")
    with open("pyproject.toml", "a") as manifest:
        manifest.write('\n[tool.abisolve]\nverify-with = "import app"\n')
    outcome = abisolve("fix", "--check")
    assert (outcome.code, "nothing is verified" in outcome.err) == (0, True)
    outcome = abisolve("fix", "--verify", "--json")
    text = Path("pyproject.toml").read_text()
    assert ("in a trial: ValueError" in text, SECRET in text + outcome.out + outcome.err) == (True, False)


def test_a_message_has_the_name_of_a_variable_in_place_of_its_value(index, refused, monkeypatch):
    monkeypatch.setenv("DB_PASS", "q7zk")
    monkeypatch.setenv("WHERE", SECRET)
    index.add(package("app", before='raise ValueError(f\'{os.environ["DB_PASS"]} at {os.environ["WHERE"]}\')'))
    assert "ValueError: ${DB_PASS} at ${WHERE}" in refused(1, "app", "--verify")


def test_the_error_in_an_earlier_lock_is_not_carried_over(index, lock):
    index.add(package("base", "1.0"), package("base", "2.0"), package("app", requires=["base"]))
    note = "    # abisolve: held by app 1.0: not 2.0, where `import app` was seen to fail in a trial: ValueError"
    Path("requirements.txt").write_text(f"app==1.0\nbase==1.0\n{note}: cannot log in with {SECRET}\n")
    assert lock("app").text.endswith(f"{note}\n")


@pytest.mark.parametrize(
    ("error", "summary"),
    [
        ("ImportError: cannot import name 'a' from 'b.c' (/x/c.py)", "ImportError: cannot import name 'a' from 'b.c'"),
        ("AttributeError: module 'np' has no attribute 'f'. So", "AttributeError: module 'np' has no attribute 'f'"),
        ("ImportError: /home/me/x.so: undefined symbol: _ZN2at", "ImportError: undefined symbol: _ZN2at"),
        ("OSError: /a/libz.so.1: cannot open shared object file", "OSError: libz.so.1: cannot open shared object"),
        ("a.b.Error: postgres://me:word@db failed", "a.b.Error"),
        ("the process was ended by a call of exit(3), after: bye", "the process was ended by a call of exit(3)"),
        ("free text", "an error"),
    ],
)
def test_the_summary_of_an_error(error, summary):
    assert (error_summary(error), error_summary(summary)) == (summary, summary)
