"""`fix --prebuilt` with the real managers, and what `fix` and `check` say of an sdist that is still to be compiled."""

import platform
import sys
from pathlib import Path

import pytest

from abisolve.data import rules_file
from kit.channels import VERSION, Channel, conda, project, python
from kit.managers import Project, bounds, judged
from kit.native import library, module
from kit.wheels import metadata, sdist, wheel

TAG = f"cp3{sys.version_info.minor}-cp3{sys.version_info.minor}-linux_{platform.machine()}"


def torch(version, defines):
    files = {
        "torch/__init__.py": "from . import _ext\n",
        "torch/_ext.abi3.so": module(needs=["libtorch.so"], rpath="$ORIGIN/lib"),
        "torch/lib/libtorch.so": library("libtorch.so", defines),
    }
    return wheel("torch", version, files, tag=f"cp310-abi3-linux_{platform.machine()}")


def extension(uses, tag=TAG):
    ext = module(uses=uses, needs=["libtorch.so"])
    files = {"addon/__init__.py": "import torch\nfrom . import _ext\n", "addon/_ext.abi3.so": ext}
    return wheel("addon", "1.0", files, ["torch"], tag=tag)


def source(version="1.0", is_stated=False):
    """An sdist like torch-scatter's, whose setup.py cannot run without torch. It leaves a file if it is run."""
    script = f"open({str(Path('was-built').absolute())!r}, 'w')\nimport torch\n"
    info = (
        metadata("addon", version, ["torch"])
        if is_stated
        else f"Metadata-Version: 2.1\nName: addon\nVersion: {version}\n"
    )
    system = '[build-system]\nrequires = []\nbuild-backend = "setup"\nbackend-path = ["."]\n'
    files = {"PKG-INFO": info, "setup.py": script, "ext.cpp": "", "addon.egg-info/requires.txt": "torch\n"}
    return sdist("addon", version, files=files | {"pyproject.toml": system})


def publish(index, minor, *wheels):
    """Fill the page for one torch. As with mmcv, the files on each page have the same names."""
    folder = f"torch{minor}"
    index.add(*wheels, folder=folder)
    links = "".join(f'<a href="{index.file_url(dist, folder)}">{dist.filename}</a>' for dist in wheels)
    index.pages[f"/pages/{minor}.html"] = links.encode()
    return index.file_url(wheels[0], folder)


@pytest.fixture
def world(index, monkeypatch, abisolve):
    Path("shipped.toml").write_text("format = 1\n")
    monkeypatch.setattr(rules_file, "PREBUILT", Path("shipped.toml").absolute())  # no real publisher can be asked
    index.add(torch("2.1.0", "at_a"), torch("2.2.0", "at_b"), torch("2.2.1", "at_b"), torch("2.3.0", "at_c"))
    index.add(wheel("app", requires=["addon"]), wheel("other"))
    publish(index, "2.1", extension("at_a"))
    publish(index, "2.2", extension("at_b"))
    rule = f'format = 1\n[[prebuilt]]\nprojects = ["addon"]\npage = "{index.root}/pages/{{torch_minor}}.html"\n'
    Path("rules.toml").write_text(rule)

    def make(name, *sdists):
        index.add(*sdists or [source()])
        options = f"{name}.lock", "--json", "--rules=rules.toml"
        return Project(name, index, monkeypatch), lambda *words: abisolve("fix", *options, *words)

    return make


def summary(outcome, code=0):
    """The bounds, with a source as the folder of its wheel."""
    return {text.split("/")[3] if " @ " in text else text: status for text, status in bounds(outcome, code).items()}


@pytest.mark.parametrize("name", ["uv", "poetry", "pdm"])
def test_a_source_comes_survives_an_upgrade_follows_torch_and_goes(world, abisolve, name):
    managed, fix = world(name)
    managed.write("torch", "addon", python=">=3.10")
    original = managed.manifest.read_text()
    assert summary(outcome := fix("--prebuilt")) == {"torch2.2": "added", "torch<2.3": "added"}
    assert ("cannot be installed on other systems" in outcome.err) == (name != "uv")
    managed.index.add(source("1.1"))
    managed.upgrade()
    assert managed.import_error("import addon") is None
    assert judged(abisolve("check", managed.lock, "--json")) == {"addon": "1.0", "torch": "2.2.1"}

    managed.replace('["torch",', '["torch<2.2",')
    assert summary(fix()) == {"torch2.2": "removed", "torch<2.3": "removed", "torch2.1": "added"}
    assert judged(abisolve("check", managed.lock, "--json")) == {"addon": "1.0", "torch": "2.1.0"}

    managed.replace('["torch<2.2", "addon"]', '["torch", "other"]')
    assert summary(fix()) == {"torch2.1": "removed"}
    assert managed.manifest.read_text() == original.replace('"addon"', '"other"')
    assert not Path("was-built").exists()


def test_only_the_flag_moves_a_source_that_serves(world):
    managed, fix = world("uv")
    managed.write("torch", "addon")
    fix("--prebuilt")
    publish(managed.index, "2.3", extension("at_c"))
    before = managed.files
    assert summary(fix("--check")) == {"torch2.2": "kept", "torch<2.3": "kept"}
    newer = {"torch2.2": "removed", "torch<2.3": "removed", "torch2.3": "added"}
    assert (summary(fix("--check", "--prebuilt"), 1), managed.files) == (newer, before)


def test_plain_fix_names_the_flag_when_uv_cannot_build(world):
    uv, fix = world("uv")
    uv.write("addon")
    outcome = fix()
    assert (outcome.code, "`abisolve fix --prebuilt` looks among the wheels published for addon" in outcome.err) == (
        1,
        True,
    )


def test_a_locked_sdist_is_said_to_be_uncompiled_and_gives_way(world, abisolve):
    uv, fix = world("uv", source(is_stated=True))
    uv.write("app")
    uv.run("lock")
    for outcome in (fix(), abisolve("check", "uv.lock", "--rules=rules.toml")):
        assert outcome.code == 0
        assert "addon 1.0 is still to be compiled against torch" in outcome.err
        assert "`abisolve fix --prebuilt` looks" in outcome.err
    original = uv.manifest.read_text()
    outcome = fix("--prebuilt")
    assert (summary(outcome), "compiled" in outcome.err) == ({"torch2.2": "added", "torch<2.3": "added"}, False)
    assert uv.import_error("import addon") is None
    assert not fix("--prebuilt").json["changed"]
    assert summary(fix("--no-prebuilt")) == {"torch2.2": "removed", "torch<2.3": "removed"}
    assert uv.manifest.read_text() == original


def test_the_users_tables_are_kept_and_the_index_catches_up(world):
    uv, fix = world("uv")
    more = (
        '\n[tool.uv.sources]  # mine\nother = { index = "main" }\n\n'
        f'[[tool.uv.index]]\nname = "main"\nurl = "{uv.index.url}"\n\n'
        '[[tool.uv.dependency-metadata]]\nname = "other"\nrequires-dist = []\n\n# the end\n'
    )
    uv.write("torch", "addon", "other", more=more)
    uv.manifest.write_bytes(original := uv.manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert summary(fix("--prebuilt")) == {"torch2.2": "added", "torch<2.3": "added"}
    assert b"\n" not in uv.manifest.read_bytes().replace(b"\r\n", b"")
    uv.index.add(extension("at_c"))
    outcome = fix()
    assert summary(outcome) == {"torch2.2": "removed", "torch<2.3": "removed"}
    assert (uv.manifest.read_bytes(), uv.import_error("import addon")) == (original, None)


def test_a_project_of_a_private_index_gets_no_source(world, monkeypatch):
    uv, fix = world("uv", wheel("unrelated"))
    uv.index.add(source(is_stated=True), folder="private")
    monkeypatch.setenv("UV_INDEX", f"{uv.index.root}/private")
    uv.write("addon")
    for outcome in (fix("--prebuilt"), fix("--prebuilt")):  # with no lock, and with one
        assert (summary(outcome), f"{uv.index.root}/private" in outcome.err) == ({}, True)


def test_a_project_that_no_index_has(world):
    uv, fix = world("uv", wheel("unrelated"))
    uv.write("torch", "addon", python=">=3.10")
    assert "uv.lock has only prebuilt wheels of addon" in fix("--prebuilt").err
    assert (uv.import_error("import addon"), fix().json["changed"]) == (None, False)


def test_everything_is_restored_when_the_manager_fails(world):
    uv, fix = world("uv")
    uv.write("torch", "addon", "absent ; sys_platform == 'win32'")
    before = uv.files
    assert ("note: add addon @ " in fix("--prebuilt", "--check").err, uv.files) == (True, before)
    assert (fix("--prebuilt").code, uv.files) == (1, before)


def test_targets_agree_on_a_torch_for_which_each_has_a_wheel(world, abisolve):
    uv, fix = world("uv")
    publish(uv.index, "2.1", extension("at_a"), extension("at_a", TAG.replace(f"cp3{sys.version_info.minor}", "cp310")))
    uv.write("torch", "addon", python=">=3.10")
    targets = f"--python-versions={VERSION},3.10"
    found = bounds(fix("--prebuilt", targets))
    assert (sum("/torch2.1/" in text for text in found), len(found), "torch<2.2" in found) == (2, 3, True)
    assert not fix("--prebuilt", targets).json["changed"]
    assert not fix().json["changed"]
    assert (abisolve("check", "uv.lock", targets).code, uv.import_error("import addon")) == (0, None)


def test_a_collection_is_recorded_and_asked_again(world):
    uv, fix = world("uv")
    Path("rules.toml").write_text(Path("rules.toml").read_text() + 'collection = "friend"\n')
    uv.write("torch", "addon")
    assert "torch2.2" in summary(fix("--prebuilt-from=friend"))
    assert "prebuilt-from=friend): held by the target" in uv.manifest.read_text()
    uv.replace('["torch",', '["torch<2.2",')
    assert summary(fix())["torch2.1"] == "added"


def test_pixi_gets_the_wheel_and_keeps_its_python(world):
    pixi, fix = world("pixi")
    channel = Channel(pixi.index)
    pixi.manifest.write_text(
        f'{pixi.pixi_workspace()}[dependencies]\npython = "*"\n\n[pypi-dependencies]\ntorch = "*"\naddon = "*"\n'
    )
    original, its_python = pixi.manifest.read_text(), f"python>={VERSION},<3.{sys.version_info.minor + 1}"
    assert summary(fix("--prebuilt")) == {"torch2.2": "added", its_python: "added", "torch<2.3": "added"}
    channel.add(conda("python", "3.19.0", python().files))
    pixi.upgrade()
    outcome = fix("--check")
    assert (set(summary(outcome).values()), judged(outcome)) == ({"kept"}, {"addon": "1.0", "torch": "2.2.1"})
    pixi.replace('addon = "*"', 'other = "*"')
    assert set(summary(fix()).values()) == {"removed"}
    assert pixi.manifest.read_text() == original.replace("addon", "other")


def test_condas_torch_goes_back_to_one_that_has_a_wheel(world):
    pixi, fix = world("pixi")
    channel = Channel(pixi.index)
    for version, symbol in (("2.2.0", "at_b"), ("2.3.0", "at_c")):
        files = {"lib/libtorch.so": library("libtorch.so", symbol)}
        channel.add(project("torch", version, module(needs=["libtorch.so"]), files, conda_name="pytorch"))
    dependencies = '[dependencies]\npython = "*"\npytorch = "*"\n\n[pypi-dependencies]\naddon = "*"\n'
    pixi.manifest.write_text(pixi.pixi_workspace() + dependencies)
    Path("map.json").write_text('{"pytorch": "torch"}')
    outcome = fix("--prebuilt")
    assert summary(outcome).keys() >= {"torch2.2", "pytorch<2.3"}
    assert judged(outcome)["torch"] == "2.2.0"


@pytest.mark.parametrize("spelling", ["name + '_cpu'", "f'{name}_cpu'", "'{}_{}'.format(name, 'cpu')"])
def test_libraries_that_pyg_opens_by_a_name_in_two_parts_hold_torch(world, index, spelling):
    """Its real wheels have no module, and do not require torch."""
    uv, fix = world("uv", sdist("torch-scatter"))
    code = f"import ctypes, torch\nfor name in ['_scatter']:\n    ctypes.CDLL(__path__[0] + '/' + {spelling} + '.so')\n"
    ops = library("_scatter_cpu.so", uses="at_b", needs=["libtorch.so"])
    files = {"torch_scatter/__init__.py": code, "torch_scatter/_scatter_cpu.so": ops}
    publish(index, "2.2", wheel("torch-scatter", "1.0", files, tag=TAG))
    Path("rules.toml").write_text(Path("rules.toml").read_text().replace("addon", "torch-scatter"))
    uv.write("torch", "torch-scatter")
    assert summary(fix("--prebuilt")) == {"torch2.2": "added", "torch<2.3": "added"}
    assert uv.import_error("import torch_scatter") is None


def test_ops_that_the_main_import_does_not_load_hold_torch(world, index):
    """As mmcv's, for which alone its wheel is wanted."""
    uv, fix = world("uv")
    files = {
        "addon/__init__.py": "import torch\n",
        "addon/ops.py": "import importlib\nimportlib.import_module('addon.' + '_ext')\n",
        "addon/_ext.abi3.so": module(uses="at_b", needs=["libtorch.so"]),
    }
    publish(index, "2.2", wheel("addon", "1.0", files, tag=TAG))
    uv.write("torch", "addon")
    assert summary(fix("--prebuilt")) == {"torch2.2": "added", "torch<2.3": "added"}
    assert (fix().json["changed"], uv.import_error("import addon.ops")) == (False, None)
