"""Requirements files, with pip's own reader as the oracle."""

import io
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from abisolve.files.inputs.requirements import RequirementsReader
from abisolve.model.errors import InputError
from kit.wheels import buildable, sdist, tree, wheel

DIGEST = "ab" * 32
SAMPLE = f"""\
# a comment
Alpha[Fast,io]>=1.0,!=1.5  # another
beta==2.0 \\
    --hash=sha256:{DIGEST} \\
    --hash sha256:{"cd" * 32}
gamma ; python_version < "3.9" and sys_platform != 'win32'
delta==${{DELTA}}
epsilon @ https://example.org/epsilon-1.0-py3-none-any.whl#sha256={DIGEST}
zeta --config-settings=level=3
--no-require-hashes
--only-final :all:
--pre
-r more/inner.in
--constraint=more/limits.txt
eta\\
>=3
"""
ORACLE = """
import json
from pip._internal.req.req_file import parse_requirements
print(json.dumps([
    [r.requirement, r.constraint, sorted((r.options or {}).get("hashes", {}).get("sha256", ()))]
    for r in parse_requirements("requirements.in", None)
]))
"""


def read(text):
    reader = RequirementsReader(fetch=lambda url: "")
    reader.parse(text, "requirements.in")
    return reader.result


def test_a_file_is_read_as_pip_reads_it(monkeypatch):
    monkeypatch.setenv("DELTA", "4.0")
    files = {"more/inner.in": "theta\n-c limits.txt", "more/limits.txt": "iota<2\n-r last.in", "more/last.in": "kappa"}
    tree(".", {"requirements.in": SAMPLE, **files})
    theirs = json.loads(subprocess.run([sys.executable, "-c", ORACLE], capture_output=True, check=True).stdout)
    ours = read(SAMPLE)
    for is_constraint, lines in ((False, ours.requirements), (True, ours.constraints)):
        expected = [(Requirement(text), hashes) for text, kind, hashes in theirs if kind == is_constraint]
        assert [(line.requirement, sorted(line.hashes)) for line in lines] == expected


def test_damaged_text_gives_requirements_or_an_error_with_its_line():
    chance, outcomes = random.Random(0), set()
    pieces = [*"\\\n\r;[]@#'\"= -\0\t(", "${", " --", " -e ", "://", "\x85", "é"]
    for _ in range(1500):
        text = list(SAMPLE.partition("-r more")[0].replace("${DELTA}", "4"))
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text))
            text[at : at + chance.randint(0, 3)] = chance.choice(pieces)
        try:
            outcomes.add(bool(read("".join(text)).requirements))
        except InputError as error:
            outcomes.add(error.place.partition(":")[0])
    assert outcomes == {True, "requirements.in"}


@pytest.fixture
def demo(index):
    index.add(wheel("demo", requires=["helper"]), wheel("helper"), wheel("helper", "2.0"), wheel("helper", "3.0a1"))
    return index


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_files_as_people_save_them_give_the_same_lock(demo, lock, abisolve, encoding):
    plain = lock("demo\nhelper<2").text
    Path("requirements.txt").unlink()
    Path("requirements.in").write_bytes("\r\n# café\r\n  DEMO \r\n\r\nHelper < 2\t".encode(encoding))
    assert abisolve("lock").text == plain


def test_standard_input(demo, abisolve, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"demo")))
    assert "helper==2.0" in abisolve("lock", "-").out
    assert not Path("requirements.txt").exists()


@pytest.mark.parametrize(
    ("lines", "version"),
    [("--all-releases helper", "3.0a1"), ("--all-releases demo", "2.0"), ("--pre\n--only-final helper", "2.0")],
)
def test_pre_releases_by_project(demo, lock, lines, version):
    assert lock(f"{lines}\ndemo").pins["helper"] == version


def test_includes_have_a_limit(refused):
    tree(".", {f"{number}.in": f"-r {number + 1}.in" for number in range(50)})
    assert "30.in:1: includes go beyond the limit" in refused(2, "-r 0.in")


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("line", ["./own", "-e ./own", "own @ file://{here}/own", "git+file://{here}/own"])
def test_folders_and_repositories(demo, lock, line, installer):
    tree("own", buildable("own", ["demo"]))
    for words in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m."]):
        subprocess.run(["git", "-C", "own", *words], check=True, capture_output=True)
    outcome = lock(line.format(here=os.getcwd()))
    assert "--hash" not in outcome.text
    assert "the lock has no hashes" in outcome.err
    assert "unknown: own 1.0: it is a source tree" in outcome.err
    if "git+" in line:
        commit = subprocess.run(["git", "-C", "own", "rev-parse", "HEAD"], capture_output=True, text=True).stdout
        assert f"/own@{commit}" in outcome.text
    assert outcome.runs("import own, demo, helper", installer)


def test_an_sdist_is_built_unless_that_is_forbidden(demo, lock):
    demo.add(sdist("own", files=buildable("own", ["helper<2"])))
    assert "--only-binary rules out" in lock("own", "--only-binary=:all:").err
    assert lock("own").pins == {"own": "1.0", "helper": "1.0"}


def test_a_build_that_needs_an_undeclared_package_says_how_to_supply_wheels(demo, lock):
    demo.add(sdist("own", files=buildable("own", prelude="import pytest")))
    outcome = lock("own")
    assert (outcome.code, "its build imports pytest" in outcome.err, "--find-links" in outcome.err) == (2, True, True)
    assert lock("own", "--no-build-isolation").pins == {"own": "1.0"}


def test_a_lock_of_pip_compile_serves_as_constraints(demo, lock):
    Path("base.txt").write_text("-e ./own\nhelper[fast]==1.0\n")
    assert lock("-c base.txt\ndemo").pins == {"demo": "1.0", "helper": "1.0"}


@pytest.mark.parametrize("output", ["requirements.txt", "pylock.toml"])
def test_a_repository_stays_at_its_commit_until_it_is_upgraded(demo, lock, monkeypatch, output):
    def commit():
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
        for words in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "--allow-empty", "-m."]):
            subprocess.run(["git", "-C", "own", *words], check=True, capture_output=True)
        return subprocess.run(["git", "-C", "own", "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()

    monkeypatch.setenv("HERE", os.getcwd())
    tree("own", buildable("own"))
    line, first = "own @ git+file://${HERE}/own@main", commit()
    lock(line, "-o", output)
    second = commit()
    assert (lock(line, "-o", output, "--check").code, Path(output).read_text().count(first)) == (0, 2)
    lock(line, "-o", output, "-P", "own")
    assert Path(output).read_text().count(second) == 2


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("stray", [b"\xe9", b"\x85", b"\xff", b"\xf0\x9f"])
def test_a_stray_byte_in_a_comment_does_no_harm(abisolve, mark, stray):
    wheel("demo").save(Path("café"))
    Path("requirements.in").write_bytes(mark + b"# caf" + stray + "\n-f café\ndemo # ".encode() + stray)
    assert abisolve("lock").pins == {"demo": "1.0"}


@pytest.mark.parametrize("line", [b"dem\xe9", b"demo; os_name != '\xe9'", b"-f caf\xe9", b"./caf\xe9"])
def test_a_stray_byte_outside_a_comment_is_an_error_on_its_line(demo, abisolve, line):
    Path("requirements.in").write_bytes(b"helper\n" + line)
    outcome = abisolve("lock")
    assert (outcome.code, "requirements.in:2: it has a byte that is not valid" in outcome.err) == (2, True)


@pytest.mark.parametrize("line", ["demo", "-e ./own", "-r more.in"])
def test_an_index_option_after_a_requirement_is_ignored_as_by_pip_but_aloud(demo, servers, line):
    other = servers()
    other.add(wheel("demo", "9.0"))
    tree("own", buildable("own", ["demo"]))
    tree(".", {"more.in": "demo", "requirements.in": f"# first\n{line} --index-url {other.url}"})
    pip = [sys.executable, "-m", "pip", "install", "--dry-run", "--disable-pip-version-check", "-rrequirements.in"]
    assert "demo-1.0" in subprocess.run(pip, capture_output=True, text=True).stdout
    done = subprocess.run([sys.executable, "-m", "abisolve", "lock", "-o-"], capture_output=True, text=True)
    assert ("demo==1.0" in done.stdout, other.log) == (True, [])
    assert done.stderr.count("warning: requirements.in:2: --index-url is ignored") == 1


def test_config_settings_without_a_requirement_are_ignored_aloud(caplog):
    read("--config-settings=level=3")
    assert "requirements.in:1: --config-settings is ignored" in caplog.text
