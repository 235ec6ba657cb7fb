"""pip-compile's flags and habits."""

import shlex
from pathlib import Path

import pytest

from kit.wheels import wheel

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _projects(index):
    extra = {"headers": ["Provides-Extra: fast"], "upload_time": "2020-01-01T00:00:00Z"}
    index.add(wheel("demo", requires=["helper<2", "setuptools ; extra == 'fast'"], **extra), wheel("setuptools"))
    index.add(wheel("helper"), wheel("helper", "1.5", upload_time="2026-01-02T10:00:00Z"), wheel("helper", "2.0"))


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--no-header", "# Locked"),
        ("--no-annotate", "# via"),
        ("--no-emit-index-url", "\n--index-url"),
        ("--no-emit-find-links", "\n--find-links"),
        ("--no-emit-trusted-host", "\n--trusted-host"),
        ("--no-emit-options", "\n--only-binary"),
        ("--no-hashes", "--hash"),
        ("--no-allow-unsafe", "setuptools=="),
        ("--unsafe-package helper", "helper=="),
        ("--no-strip-extras", "demo=="),
        ("--uploaded-prior-to 2026-01-02", "helper==1.5"),
        ("--pip-args '--exclude-newer 2026-01-01 --retries 2'", "helper==1.5"),
    ],
)
def test_each_switch_takes_something_away(lock, flags, text):
    lines = "-f .\n--trusted-host example.org\n--only-binary demo\ndemo[fast]"
    assert text in lock(lines).text
    assert text not in lock(lines, "-U", *shlex.split(flags)).text


def test_flags_that_change_nothing_are_accepted(lock):
    plain = lock("demo", "--no-header").text
    idle = "--generate-hashes --allow-unsafe --strip-extras --resolver=backtracking --max-rounds 20 -r --no-color -v"
    assert lock("demo", "--no-header", *idle.split()).text == plain


@pytest.mark.parametrize("flag", ["--all-build-deps", "--resolver=legacy", "--pip-args=--user", "--universal"])
def test_a_flag_that_is_not_supported_is_refused_by_name(refused, flag):
    assert f"{flag.removeprefix('--pip-args=')} is not supported" in refused(2, "demo", flag)


def test_the_header_can_be_run_again(lock, abisolve):
    text = lock("demo", "--no-annotate", "-p", "-U", "-q", "--only-binary", ":all:", "--generate-hashes").text
    command = shlex.split(text.splitlines()[2].lstrip("# "))
    assert "--upgrade" not in command
    assert abisolve(*command[1:]).text == text


def test_a_custom_command_in_the_header(lock, monkeypatch):
    monkeypatch.setenv("CUSTOM_COMPILE_COMMAND", "make lock")
    assert "#    make lock\n" in lock("demo").text


def test_dry_run_and_check_write_nothing(lock):
    assert "demo==1.0" in lock("demo", "--dry-run").out
    assert (lock("demo", "--check").code, Path("requirements.txt").exists()) == (1, False)
    text = lock("demo").text
    assert lock("demo", "--check").code == 0
    stale = lock("demo\nhelper==1.0", "--check")
    assert (stale.code, "requirements.txt is out of date" in stale.err) == (1, True)
    assert Path("requirements.txt").read_text() == text


def test_the_pre_commit_hooks_run(lock):
    lines = (ROOT / ".pre-commit-hooks.yaml").read_text().splitlines()
    entries = [line.split()[3:] for line in lines if "entry: abisolve lock" in line]
    assert [lock("demo", *entry).code for entry in (entries[1], *entries)] == [1, 0, 0]


def test_line_endings_are_preserved(lock):
    for flags in (["--newline=crlf"], []):
        assert lock("demo", *flags).code == 0
        data = Path("requirements.txt").read_bytes()
        assert data.count(b"\r\n") == data.count(b"\n")


def test_overrides_replace_what_packages_declare(lock):
    Path("overrides.txt").write_text("helper>=2\nsetuptools==1.0")
    outcome = lock("demo", "--overrides", "overrides.txt")
    assert outcome.pins == {"demo": "1.0", "helper": "2.0"}
    assert "--no-deps" in outcome.err


def test_a_marker_stays_on_a_pin_that_nothing_else_needs(lock):
    outcome = lock("demo ; os_name == 'posix'\nhelper ; os_name == 'posix'")
    assert 'demo==1.0 ; os_name == "posix" \\' in outcome.text
    assert "helper==1.5 \\" in outcome.text
    assert outcome.runs("import demo", "pip")


def test_files_on_both_sides_of_an_option(abisolve):
    Path("a.in").write_text("helper")
    Path("b.in").write_text("setuptools")
    outcome = abisolve("lock", "a.in", "-q", "b.in")
    assert (list(outcome.pins), outcome.err) == (["helper", "setuptools"], "")
