"""Python names in `check`, `install` and `fix`. A real import is the judge."""

import json
import re
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from abisolve.facts.extract import Extractor
from kit.channels import SITE, Channel, conda, isolate
from kit.environments import Environment
from kit.managers import Project, bounds
from kit.wheels import buildable, sdist, tree, wheel


def pure(name, version, code="", requires=(), year=2020, **modules):
    files = {f"{name}/{module}.py": text for module, text in {"__init__": code, **modules}.items()}
    return wheel(name, version, files, requires, upload_time=f"{year}-01-01T00:00:00Z")


def setuptools(version, *modules):
    files = {f"{module}/__init__.py": "def get(): pass" for module in ("setuptools", *modules)}
    return wheel("setuptools", version, files, upload_time="2019-01-01T00:00:00Z")


BASE_1 = pure("base", "1.0", "old = rare = 1", year=2018)
BASE_2 = pure("base", "2.0", "old = new = 1", year=2021)
BASE_3 = pure("base", "3.0", "new = 1", year=2022)
WEB = pure("web", "1.0", "from base import old", ["base"])
TOOLS_81, TOOLS_82 = setuptools("81.0", "pkg_resources"), setuptools("82.0")
AUDIO = pure("audio", "1.0", "import pkg_resources")
PLOTS = pure("plots", "1.0", "", ["base"], obscure="from base import rare", **dict.fromkeys("abcdefgh", ""))


@pytest.fixture(autouse=True)
def _published(index, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    index.add(BASE_1, BASE_2, BASE_3, WEB, TOOLS_81, TOOLS_82, AUDIO, PLOTS, pure("lint", "1.0"))


@pytest.fixture
def checked(abisolve):
    return lambda environment, *options: abisolve("check", "--python", environment.folder, "--json", *options)


def imports(environment, code):
    """As `Environment.error`, but with PYTHONPATH in force."""
    return subprocess.run([environment.python, "-B", "-c", code], capture_output=True).returncode == 0


def record(environment, name, files, url=None, editable=False):
    """Make a distribution as if it were installed from a URL."""
    info = f"{name}-1.0.dist-info"
    files = {**files, f"{info}/METADATA": f"Name: {name}\nVersion: 1.0\n"}
    files[f"{info}/direct_url.json"] = json.dumps({"url": url, "dir_info": {"editable": editable}})
    tree(environment.site, {**files, f"{info}/RECORD": "".join(f"{path},,\n" for path in files)})


def test_facts_of_installed_packages_are_kept_until_a_file_changes(checked, monkeypatch):
    environment = Environment("env", WEB, BASE_2)
    assert checked(environment).code == 0
    with monkeypatch.context() as patch:
        patch.setattr(Extractor, "run", None)
        assert checked(environment, "--extra-index-url", Path("no-index")).code == 0  # a new verdict
    (environment.site / "base/__init__.py").write_text("odd = new = 1")  # of the same size
    assert "cannot import name 'old'" in environment.error("import web")
    assert checked(environment).code == 1


@pytest.mark.parametrize("kind", ["loose", "pth", "addsitedir", "PYTHONPATH", "zip", "system", "develop", "editable"])
def test_a_module_that_no_record_lists_causes_no_alarm(checked, install, monkeypatch, kind):
    environment, folder = Environment("env", AUDIO, TOOLS_82), Path("elsewhere").absolute()
    assert (imports(environment, "import audio"), checked(environment).code) == (False, 1)
    module, site = {"pkg_resources/__init__.py": ""}, environment.site
    tree(site if kind in ("loose", "system") else folder, module)
    if kind == "pth":
        tree(site, {"more.pth": f"{folder}\n"})
    elif kind == "addsitedir":
        tree(site, {"more.pth": f"import site; site.addsitedir({str(folder)!r})\n"})
    elif kind == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(folder))
    elif kind == "zip":
        with zipfile.ZipFile(site / "old.egg", "w") as archive:
            archive.writestr("pkg_resources/__init__.py", "")
        tree(site, {"easy-install.pth": "./old.egg\n"})
    elif kind == "system":
        tree(site, {"pkg_resources-0.0.egg-info/PKG-INFO": "Name: pkg_resources\nVersion: 0.0\n"})
    elif kind == "develop":
        tree(folder, {"shim.egg-info/PKG-INFO": "Name: shim\nVersion: 1\n"})
        tree(site, {"shim.egg-link": f"{folder}\n.", "easy-install.pth": f"{folder}\n"})
    elif kind == "editable":
        record(environment, "shim", {"shim.pth": f"{folder}\n"}, folder.as_uri(), editable=True)
    assert imports(environment, "import audio")
    assert checked(environment).json["faults"] == []
    assert install(environment, "audio", "-n", "--json").json["changes"] == []


def test_only_the_copy_that_python_would_import_counts(checked, monkeypatch):
    environment = Environment("env", WEB, BASE_3)
    other = tree("elsewhere", {"base/__init__.py": "old = 1"}).absolute()
    tree(environment.site, {"later.pth": f"{other}\n"})
    assert (imports(environment, "import web"), checked(environment).code) == (False, 1)
    monkeypatch.setenv("PYTHONPATH", str(other))
    assert (imports(environment, "import web"), checked(environment).code) == (True, 0)


def test_an_editable_is_protected_and_its_name_stays_private(index, checked, install):
    environment = Environment("env", BASE_2)
    folder = tree("project", {"secret/__init__.py": "from base import old"}).absolute()
    record(environment, "secret", {"secret.pth": f"{folder}\n"}, folder.as_uri(), editable=True)
    assert install(environment, "-U", "base").code == 0
    assert environment.error("import secret") is None

    index.log.clear()
    tree(folder, {"secret/__init__.py": "from base import rare"})
    outcome = checked(environment)
    assert (outcome.code, outcome.json["repair"].split()[-1]) == (1, "base==1.0")
    assert not [request for request in index.log if "secret" in request.path]


def test_a_check_waits_for_no_index(checked, monkeypatch):
    environment = Environment("env", WEB, BASE_3, PLOTS)
    assert checked(environment, "--offline").code == 1
    monkeypatch.setenv("PIP_RETRIES", "9")
    monkeypatch.setattr("abisolve.index.http._BRIEF_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{silent.getsockname()[1]}/simple")
        start = time.monotonic()
        assert (checked(environment).code, time.monotonic() - start < 10) == (1, True)


def test_an_offline_check_does_without_the_modules_that_were_not_read(index, checked):
    lazy = "TABLE = {'y': 1}\ndef __getattr__(name):\n    return TABLE[name]"
    releases = [pure("shop", f"{n}.0", year=2017 + n, one=code, two=code) for n, code in ((1, "x = 1"), (4, lazy))]
    users = [pure(name, "1.0", f"from shop.{name} import x", ["shop"]) for name in ("one", "two")]
    index.add(*releases, *users)
    assert checked(Environment("env", users[0], releases[1])).code == 1
    other = Environment("other", users[1], releases[1])
    assert (checked(other, "--offline").code, checked(other).code) == (0, 1)


def test_the_repair_mends(index, checked):
    """`app` fails in a module of `plots` that is obscure for anyone else."""
    app = pure("app", "1.0", "import plots.obscure", ["plots"])
    index.add(app)
    environment = Environment("env", WEB, AUDIO, app, PLOTS, BASE_3, installer="pip")
    subprocess.run(checked(environment).json["repair"], shell=True, check=True, capture_output=True)
    assert environment.error("import web, audio, app") is None
    assert checked(environment).json["faults"] == []


def test_a_repair_goes_back_no_further_than_the_name_asks(index, checked):
    server = pure("server", "3.0", "from base import never", ["base"])
    index.add(server, pure("server", "2.0", "", ["lint<2"]), pure("server", "1.0"), lint := pure("lint", "2.0"))
    assert checked(Environment("env", server, lint, BASE_3)).json["repair"].split()[-2:] == ["lint==1.0", "server==2.0"]


def test_a_repair_builds_no_sdist(index, checked):
    ran = Path("ran").absolute()
    index.add(sdist("base", "2.5", files=buildable("base", prelude=f"open({str(ran)!r}, 'w')", version="2.5")))
    assert (checked(Environment("env", WEB, BASE_3)).json["repair"].split()[-1], ran.exists()) == ("base==2.0", False)


def test_an_install_keeps_the_imports_of_what_is_there(index, install):
    index.add(pure("modern", "1.0", "", ["base>=3"]), pure("site", "1.0", "", ["web"]))
    environment = Environment("env", pure("site", "1.0", "", ["web"]), WEB, BASE_1, AUDIO, TOOLS_81)
    assert install(environment, "-U", "base", "setuptools").code == 0
    assert (environment.versions["base"], environment.error("import web, audio")) == ("2.0", None)
    outcome = install(environment, "modern")
    assert (outcome.code, "base.old" in outcome.err) == (1, True)
    index.add(pure("web", "2.0", "from base import new", ["base"], year=2023))
    assert install(environment, "modern").code == 0
    assert environment.error("import web, audio, modern") is None


def test_an_install_mends_only_what_it_needs(install):
    broken = pure("broken", "1.0", "from base import never\nfrom . import more", ["base"], more="from base import old")
    environment = Environment("env", broken, AUDIO, TOOLS_82, BASE_2)
    before = environment.versions
    assert install(environment, "lint").code == 0
    assert install(environment, "base==3").code == 0
    assert environment.versions == before | {"lint": "1.0", "base": "3.0"}
    assert install(environment, "audio").code == 0
    assert (environment.versions["setuptools"], environment.error("import audio")) == ("81.0", None)


def test_an_install_adds_a_project_in_a_release_that_has_the_module(install):
    environment = Environment("env")
    assert install(environment, "audio", "web").code == 0
    assert environment.versions == {"audio": "1.0", "setuptools": "81.0", "web": "1.0", "base": "2.0"}
    assert environment.error("import audio, web") is None


def test_an_obscure_module_is_no_reason_to_refuse_or_replace(install):
    environment = Environment("env", PLOTS, BASE_1)
    outcome = install(environment, "base>=2")
    assert (outcome.code, "obscure" in outcome.out + outcome.err) == (0, True)
    assert install(environment, "plots", "--strict").code == 0
    environment = Environment("other", BASE_3)
    assert install(environment, "plots").code == 0
    assert environment.versions == {"base": "3.0", "plots": "1.0"}


@pytest.mark.parametrize("is_native", [False, True])
def test_an_install_sees_the_names_in_what_it_builds(index, install, is_native):
    files = buildable("voice", files={"voice/__init__.py": "import pkg_resources"})
    index.add(sdist("voice", files=files | ({"speed.c": ""} if is_native else {})))
    environment = Environment("env")
    assert install(environment, "voice").code == 0
    assert (environment.versions["setuptools"], environment.error("import voice")) == ("81.0", None)


@pytest.mark.parametrize("output", ["requirements.txt", "pylock.toml"])
def test_a_check_takes_the_requested_projects_from_the_lock(index, lock, abisolve, output):
    """`plots` is requested and required. `extra` is there for an extra of `app` that nobody asked for."""
    app = pure("app", "1.0", "", ["plots", "lint; extra == 'dev'"], style="from base import rare\nimport lint")
    index.add(app)
    locked = lock("app\nplots\nlint\nbase==3", "-o", output, "--json")
    faults = abisolve("check", output, "--json").json["faults"]
    assert [fault["path"] for fault in faults] == ["plots/obscure.py"]
    assert faults == locked.json["faults"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("audio==1.0\n    # via -r requirements.in\n", 1),
        (
            "audio==1.0\n    # via -r in\n# The following packages are considered to be unsafe:\n# setuptools\n",
            0,
        ),
        ("audio==1.0\n    # via -r requirements.in\nbuilder==1.0\n", 0),  # it requires setuptools
        ("audio==1.0\nweb==1.0\n", 0),  # `base` is left out, so anything may be
        ("audio==1.0\nsetuptools==82.0\nweb==1.0\n", 1),
        ("audio==1.0\n", int(sys.version_info >= (3, 12))),  # as `pip freeze` writes it
    ],
)
def test_a_list_of_pins_may_leave_a_provider_out(index, abisolve, text, code):
    index.add(pure("builder", "1.0", "import setuptools", ["setuptools"]))
    Path("pins.txt").write_text(text)
    assert abisolve("check", "pins.txt").code == code


def test_other_installers_answers_are_judged(index, abisolve):
    Path("in.txt").write_text("audio\n")
    uv = [find_uv_bin(), "pip", "compile", "in.txt", "--no-annotate", "-o", "uv.txt", "--index-url", index.url]
    subprocess.run([*uv, "--no-cache", "--python", sys.executable], check=True, capture_output=True)
    assert abisolve("check", "uv.txt").code == 1
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-I",
        "--dry-run",
        "--no-cache-dir",
        "--report",
        "plan.json",
        "audio",
    ]
    subprocess.run(pip, check=True, capture_output=True)
    assert abisolve("check", "plan.json", "--json").json["faults"] == []
    assert abisolve("check", "plan.json", "--python", Environment("has", TOOLS_81).folder).code == 0
    assert abisolve("check", "plan.json", "--python", Environment("lacks", TOOLS_82).folder).code == 1


def test_a_circle_of_packages_counts_as_requested(index, abisolve):
    index.add(pure("hen", "1.0", "import imp", ["egg"]), pure("egg", "1.0", "", ["hen"]))
    Path("pins.txt").write_text("hen==1.0\negg==1.0\n")
    assert abisolve("check", "pins.txt", "--python-version", "3.12").code == 1


@pytest.mark.parametrize("name", ["uv", "poetry", "pdm"])
def test_fix_writes_the_bounds_for_names_and_takes_them_away(index, abisolve, monkeypatch, name):
    project = Project(name, index, monkeypatch)
    project.write("web==1.0", "audio==1.0")
    original = project.manifest.read_text()
    project.run("lock")
    assert abisolve("check", project.lock).code == 1
    assert bounds(abisolve("fix", "--json")) == {"base<3": "added", "setuptools<82": "added"}
    assert re.search(r"base.*<3.*# abisolve.*web 1\.0", project.manifest.read_text())
    assert project.import_error("import web, audio") is None
    files = project.files
    assert bounds(abisolve("fix", "--json")) == {"base<3": "kept", "setuptools<82": "kept"}
    assert project.files == files

    index.add(pure("web", "2.0", "from base import new", ["base"]), pure("audio", "2.0"))
    project.manifest.write_text(project.manifest.read_text().replace('==1.0"', '==2.0"'))
    assert bounds(abisolve("fix", "--json")) == {"base<3": "removed", "setuptools<82": "removed"}
    assert project.manifest.read_text() == original.replace('==1.0"', '==2.0"')


def test_fix_saves_a_module_that_a_bound_on_its_provider_would(index, abisolve, monkeypatch):
    project = Project("uv", index, monkeypatch)
    project.write("plots", "base>=2")
    project.run("lock")
    assert bounds(abisolve("fix", "--json")) == {}
    project.replace("base>=2", "base")
    project.run("lock")
    assert bounds(abisolve("fix", "--json")) == {"base<2": "added"}
    assert project.import_error("import plots.obscure") is None
    assert bounds(abisolve("fix", "--check", "--json")) == {"base<2": "kept"}


def test_fix_writes_the_lowest_bound_where_the_provider_must_go_up(index, abisolve, monkeypatch):
    index.add(pure("server", "1.0", "from base import new", ["base"], year=2023))
    index.add(pure("holder", "1.0", "", ["base"]), pure("holder", "2.0", "", ["base<2"]))
    project = Project("uv", index, monkeypatch)
    project.write("holder", "server")
    project.run("lock")
    assert bounds(abisolve("fix", "--json")) == {"base>=2.0": "added"}
    assert project.import_error("import holder, server") is None


def test_fix_bounds_the_wheels_of_a_pixi_project(index, abisolve, monkeypatch):
    pixi = Project("pixi", index, monkeypatch)
    Channel(index)
    wanted = '[dependencies]\npython = "*"\n\n[pypi-dependencies]\nweb = "*"\naudio = "*"\n'
    pixi.manifest.write_text(pixi.pixi_workspace() + wanted)
    assert bounds(abisolve("fix", "--json")) == {"base<3": "added", "setuptools<82": "added"}
    assert ("base-2.0" in pixi.lock.read_text(), "setuptools-81.0" in pixi.lock.read_text()) == (True, True)
    assert bounds(abisolve("fix", "--check", "--json")) == {"base<3": "kept", "setuptools<82": "kept"}


def test_a_conda_package_may_have_any_name(index, abisolve, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    modules = {f"{SITE}/six.py": "moves = 1", f"{SITE}/six-1.0.dist-info/METADATA": "Name: six\nVersion: 1.0\n"}
    Channel(index).add(conda("six", files=modules), conda("toml", files={f"{SITE}/toml.py": ""}))
    index.add(pure("app", "1.0", "from six import moves\nimport toml"), wheel("six"), wheel("toml"))
    Path("environment.yml").write_text("channels: [main]\ndependencies: [python, six, toml, {pip: [app, web]}]")
    outcome = abisolve("lock", "--json")
    wheels = {row["name"]: row["version"] for row in outcome.json["packages"] if row["filename"].endswith(".whl")}
    assert (wheels, outcome.json["faults"]) == ({"app": "1.0", "web": "1.0", "base": "2.0"}, [])


def test_another_resolver_gets_the_releases_that_have_the_names():
    for dist in (BASE_2, BASE_3, WEB, AUDIO, TOOLS_81, TOOLS_82):
        dist.save(Path("wheels"))
    example = Path(__file__).parents[1] / "examples/embedding/own_resolver.py"
    done = subprocess.run([sys.executable, example, "wheels", "web", "audio"], capture_output=True, text=True)
    assert done.stdout.split() == ["audio==1.0", "base==2.0", "setuptools==81.0", "web==1.0"], done.stderr


def test_a_trial_starts_from_the_mended_lock(index, lock):
    assert lock("web\naudio", "--verify").pins == {"audio": "1.0", "base": "2.0", "setuptools": "81.0", "web": "1.0"}
    assert "trial" not in Path("requirements.txt").read_text()


def test_each_of_several_targets_gets_what_it_imports(index, lock, abisolve):
    index.add(pure("old", "1.0", "import sys\nif sys.version_info < (3, 12):\n    import pkg_resources"))
    text = lock("old\nweb", "--python-versions", "3.11,3.12").text
    assert re.search(r"setuptools==81.0 ; .*3\.1[12]", text)
    assert abisolve("check", "requirements.txt", "--json").json["faults"] == []


def test_a_lock_notices_a_witness_that_is_published_later(index, lock):
    lazy = "T = {'a': 1}\ndef __getattr__(name):\n    if name in T:\n        return T[name]\n    raise AttributeError\n"
    index.add(pure("lazy", "2.0", lazy, year=2022), pure("app", "1.0", "from lazy import gone", ["lazy"]))
    assert lock("app").pins["lazy"] == lock("app").pins["lazy"] == "2.0"
    index.add(pure("lazy", "1.0", lazy + "gone = 1", year=2019))
    assert lock("app").pins["lazy"] == "1.0"


def test_an_install_sees_the_names_in_a_pure_source(index, install):
    index.add(wheel("six", files={"six.py": ""}))
    setup = "from setuptools import setup\nsetup(name='tool', version='1.0', py_modules=['tool'])"
    environment = Environment("env", installer="pip")
    environment.lend("setuptools")
    folder = tree("source", {"setup.py": setup, "tool.py": "import six"})
    assert install(environment, folder.absolute(), "--no-build-isolation").code == 0
    assert environment.error("import tool") is None
