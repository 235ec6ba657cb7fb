"""abisolve itself on a Windows CPython, under Wine. A start is slow, so each test takes several steps."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import abisolve as package
from abisolve.files.lockfile.requirements_txt import read_pins
from kit import pe, real, wine
from kit.wheels import tree, wheel

pytestmark = pe.needs_pe_tools
FOLDER = "my проект"  # the code page, 1252, has no such letters
# `command` runs abisolve, and prints its exit code and output as a line of JSON.
PRELUDE = """
import contextlib, io, json, os, subprocess, sys
from abisolve.cli import main
def command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        code = main(words)
    print(json.dumps([code, out.getvalue()]))
"""


def venv(folder, *dists):
    """What `python -m venv --without-pip` makes on Windows, with these wheels in it. Return its site-packages."""
    tree(folder, {"pyvenv.cfg": f"home = {wine.path(wine.home())}\ninclude-system-site-packages = false\n"})
    site = Path(folder, "Lib/site-packages")
    site.mkdir(parents=True)
    Path(folder, "Scripts").mkdir()
    shutil.copy(wine.home() / "Lib/venv/scripts/nt/python.exe", Path(folder, "Scripts"))
    real.unpack(dists, site)
    return site


def native(name, version, files, before="", requires=()):
    contents = {f"{name}/__init__.py": f"{before}\nfrom . import _ext\n"}
    return wheel(name, version, contents | files, requires, tag="cp38-abi3-win_amd64")


def core(version, defines, before=""):
    library = pe.library("core.dll", defines)
    return native("core", version, {"core/core.dll": library, "core/_ext.pyd": pe.module(needs=[library])}, before)


def addon(uses):
    return native("addon", "1.0", {"addon/_ext.pyd": pe.module(needs={"core.dll": uses})}, "import core", ["core"])


class Windows:
    """A Windows Python that has abisolve, in the current folder."""

    def __init__(self, folder):
        libraries = wine.home().with_name("python-libraries")
        assert libraries.is_dir(), f"{libraries} is absent; .ci/windows installs it"
        places = map(wine.path, (Path(package.__file__).parents[1], libraries))
        (venv(folder / "tool") / "abisolve.pth").write_text("\n".join(places))
        self.python, self.temporary = folder / "tool/Scripts/python.exe", folder / "temporary files"
        self.temporary.mkdir()
        self._variables = {"ABISOLVE_CACHE_DIR": wine.path(folder / "the cache"), "PIP_CONFIG_FILE": "nul"}

    def run(self, *words, **options):
        return wine.run(self.python, *words, variables=self._variables, timeout=300, **options)

    def steps(self, code):
        """Run code after `PRELUDE`, and return what each `command` in it gave."""
        done = self.run("-", stdin=f"{PRELUDE}os.environ['TMPDIR'] = {wine.path(self.temporary)!r}\n{code}".encode())
        assert done.code == 0, done.out + done.err
        return [json.loads(line) for line in done.out.splitlines()]


@pytest.fixture
def windows(tmp_path, monkeypatch):
    (tmp_path / FOLDER).mkdir()
    monkeypatch.chdir(tmp_path / FOLDER)
    return Windows(tmp_path)


def pins(text):
    return {pin.name: str(pin.version) for pin in read_pins(text)}


def test_two_locks_at_once_share_a_cache_and_take_windows_paths_and_text(windows, index):
    index.add(core("1.0", "core_a"), core("2.0", "core_b"), addon("core_a"))
    wheel("near").save(Path("our wheels"))
    far, by_url = (wheel(name).save(Path.cwd() / "other wheels") for name in ("far", "by-url"))
    url = by_url.as_uri().replace("file://", "file:///Z:")
    lines = ["-r more\\base.in", '--find-links "our wheels"', "near", wine.path(far), f"by-url @ {url}", ""]
    Path("requirements.in").write_text("\n".join(lines), "utf-16", newline="\r\n")  # as PowerShell's `>` writes
    tree("more", {"base.in": "addon\r\n"})

    with ThreadPoolExecutor() as pool:
        outputs = ["-", wine.path(Path("requirements.txt"))]
        piped, saved = pool.map(lambda output: windows.run("-m", "abisolve", "lock", "-o", output), outputs)
    assert (piped.code, saved.code) == (0, 0), piped.err + saved.err
    assert "moved: core 1.0 (not 2.0), held by addon 1.0" in saved.err
    assert FOLDER in saved.err
    text = Path("requirements.txt").read_bytes().decode()
    assert "\r" not in text
    assert pins(text) == pins(piped.out)
    assert pins(text).keys() == {"addon", "core", "near", "far", "by-url"}
    assert pins(text)["core"] == "1.0"

    # git may check the lock out with CRLF, and an editor may hold it open.
    Path("requirements.txt").write_text(text, newline="\r\n")
    checked, held, freed = windows.steps("""
command("check", "requirements.txt")
with open("requirements.in", "w") as file:
    file.write("core")
with open("requirements.txt"):
    command("lock")
import threading
threading.Timer(0.5, open("requirements.txt").close).start()
command("lock")
""")
    assert checked[0] == 0, checked
    assert held[0] == 3
    assert "another program may have it open" in held[1]
    assert freed[0] == 0, freed
    assert pins(Path("requirements.txt").read_text()) == {"core": "1.0"}
    assert not list(Path().glob(".*.tmp"))


def test_an_environment_is_checked_and_mended_while_a_program_uses_it(windows, index):
    index.add(core("1.0", "core_a"), core("2.0", "core_b"), addon("core_a"))
    site = venv(
        ".venv", core("2.0", "core_b"), addon("core_a"), native("stays", "1.0", {"stays/_ext.pyd": pe.module()})
    )
    wheel("near").save(Path("our wheels"))
    assert "core.dll.core_a" in wine.python("import addon", site)

    before, refused, installed, after = windows.steps(r"""
command("check", "--python", ".venv")
os.environ["VIRTUAL_ENV"] = os.path.abspath(".venv")
with open(r".venv\Lib\site-packages\core\__init__.py"):
    command("install", "addon")
code = "import core, stays; print(flush=True); input()"
with subprocess.Popen([r".venv\Scripts\python.exe", "-c", code], stdin=-1, stdout=-1) as user:
    user.stdout.readline()
    command("install", "--verify-with", "import stays", "addon", r".\our wheels\near-1.0-py3-none-any.whl")
    command("check", "--python", r".venv\Scripts\python.exe")
    user.communicate(b"\n")
""")
    assert before[0] == 1
    assert f'to mend it: {wine.path(windows.python)} -m pip --python "{wine.path(".venv")}\\Scripts\\' in before[1]
    assert "install core==1.0" in before[1]
    assert refused[0] == 3
    assert f"cannot replace core: another program has {wine.path(site)}\\core\\__init__.py open" in refused[1]
    assert installed[0] == 0, installed
    assert "replace core 2.0 with 1.0" in installed[1]
    assert "verified: " in installed[1]
    assert after[0] == 0, after
    assert wine.python("import addon, near, stays", site) is None


def test_verify_tells_how_each_import_and_load_ends(windows):
    crash = "__declspec(dllexport) void *PyInit_crash(void) { return *(void *volatile *)0; }"
    modules = {"sides/_ext.pyd": pe.module(), "sides/late.pyd": pe.module("late")}
    modules["sides/crash.pyd"] = pe.library(code=crash)
    lost = native("lost", "1.0", {"lost/_ext.pyd": pe.module(needs={"gone.dll": "f"})})
    aborts = wheel("aborts", files={"aborts.py": "import os; os.abort()"})
    venv("env", core("1.0", "core_a"), addon("core_a"), native("sides", "1.0", modules), lost, aborts)
    venv("slow", wheel("sleeps", files={"sleeps.py": "import time; time.sleep(600)"}))

    (code, text), (_, slow) = windows.steps("""
command("verify", "--python", "env", "--json")
command("verify", "--python", "slow", "--json", "--time-limit", "1")
""")
    found = json.JSONDecoder().raw_decode(text)[0]
    assert (code, found["loaded"], found["false_alarms"], found["untried"]) == (1, 5, [], [])
    failures = {failure["path"]: (failure["error"], failure["wants"]) for failure in found["failures"]}
    assert failures.keys() == {"aborts", "lost", "sides/crash.pyd"}
    assert failures["aborts"] == ("the process was ended by a call of abort()", None)
    assert failures["sides/crash.pyd"] == ("the process was ended by exception 0xC0000005", None)
    assert failures["lost"][0].startswith("ImportError: DLL load failed")
    assert failures["lost"][1] == "library"  # which the message does not tell, and the files do
    assert "not settled: sleeps 1.0: sleeps: it took more than 1 s" in slow


def test_a_trial_mends_what_no_file_shows(windows, index):
    index.add(core("1.0", "core_a"), core("2.0", "core_a", before="import os; os.abort()"), addon("core_a"))
    Path("requirements.in").write_text("addon\n")
    ((code, text),) = windows.steps('command("lock", "--verify")')
    assert code == 0, text
    assert "verified: 3 shared objects really loaded" in text
    assert pins(Path("requirements.txt").read_text()) == {"addon": "1.0", "core": "1.0"}
    assert not list(windows.temporary.iterdir())
