"""The forms that pixi has from 0.71 on, written out by its documentation."""

from pathlib import Path

import pytest

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.managers.pixi.manager import Pixi
from abisolve.managers.pixi.manifest import PixiManifest
from abisolve.model.bounds import Bound
from abisolve.targets.interpreter import running
from kit.channels import SUBDIR, Channel, conda, isolate, split_core
from kit.managers import bounds
from kit.wheels import addon

CPU, GPU = f'"{SUBDIR}"', f'{{ name = "big-cuda", platform = "{SUBDIR}", cuda = "12.0" }}'
UNNAMED = f'{{ platform = "{SUBDIR}", glibc = "2.31", cuda = {{ driver = "12.0", arch = "8.6" }} }}'
SYNTHESIZED = f"{SUBDIR}-cuda-12-0-glibc-2-31"


@pytest.fixture
def channel(index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    found = Channel(index)
    found.add(conda("tool", "1"), conda("tool", "2"), conda("gpu", depends=["__cuda >=12"]))
    found.add(*split_core("1.0", "core_b"), *split_core("2.0", "core_c"))
    return found


def write(platforms, more):
    Path("pixi.toml").write_text(
        f'[workspace]\nchannels = ["main"]\nplatforms = [{platforms}]\n{more}\n[dependencies]\npython = "*"\n'
    )


@pytest.mark.parametrize(
    ("platforms", "more", "expected"),
    [
        (GPU, '[target."*-cuda".dependencies]\ngpu = "*"', {"gpu": "1.0"}),
        (GPU, '[target.big-cuda.dependencies]\ntool = "2"\n[target."big-*".dependencies]\ntool = "1"', {"tool": "1"}),
        (GPU, f'[target.{SUBDIR}.dependencies]\ntool = "1"', {"tool": "1"}),
        (f"{CPU}, {GPU}", '[target."*-cuda".dependencies]\ngpu = "*"', {}),
        (
            UNNAMED.replace('{ driver = "12.0", arch = "8.6" }', '"12.0"'),
            f'[target.{SYNTHESIZED}.dependencies]\ngpu = "*"',
            {"gpu": "1.0"},
        ),
        (UNNAMED, '[target.linux.dependencies]\ngpu = "*"', {"gpu": "1.0"}),
        (CPU, '[environments.default.dependencies]\ntool = "1"', {"tool": "1"}),
        (f"{CPU}, {GPU}", '[environments.default]\nplatforms = ["big-cuda"]\ndependencies.gpu = "*"', {"gpu": "1.0"}),
        (
            CPU,
            'dependencies = { tool = "1", gpu = "*" }\n[target.unix.dependencies]\ntool.workspace = true',
            {"tool": "1"},
        ),
    ],
)
def test_a_form_is_honoured(channel, abisolve, platforms, more, expected):
    write(platforms, more)
    outcome = abisolve("lock", "pixi.toml", "--json")
    assert outcome.code == 0, outcome.err
    assert {row["name"]: row["version"] for row in outcome.json["packages"] if row["name"] != "python"} == expected


@pytest.mark.parametrize(
    ("platforms", "more", "code", "named"),
    [
        (f"{CPU}, {GPU}", "", 0, "the platform big-cuda"),
        (CPU, "future = 1", 0, "`future`"),
        (CPU, '[target.linux.future]\ntool = "1"', 0, "`future`"),
        (CPU, '[target.nowhere.dependencies]\ntool = "1"', 0, "`nowhere`"),
        (CPU, '[environments.default.future]\ntool = "1"', 0, "`future`"),
        (f'{{ platform = "{SUBDIR}", future = "1" }}', "", 0, "`future`"),
        (CPU, '[system-requirements]\narchspec = "x86_64_v3"', 0, "`archspec`"),
        (CPU, "[target.linux.dependencies]\ntool.workspace = true", 2, "[workspace.dependencies] has no tool"),
        (CPU, '[environments.default]\nplatforms = ["nowhere"]', 2, "no platform named nowhere"),
    ],
)
def test_nothing_is_dropped_without_a_word(channel, abisolve, platforms, more, code, named):
    write(platforms, more)
    outcome = abisolve("lock", "pixi.toml")
    assert (outcome.code, named in outcome.err, "pixi.toml:" in outcome.err) == (code, True, True), outcome.err


@pytest.mark.parametrize(("name", "label"), [("big-cuda", "big-cuda"), ("p1", f"{SUBDIR} __cuda=12.0")])
def test_every_platform_of_a_subdir_is_judged(channel, index, abisolve, monkeypatch, name, label):
    """The second platform alone has the wheel that does not link. pixi may give it an alias in the lock."""
    monkeypatch.setenv("PATH", "/nowhere")
    index.add(dist := addon("1.0", "core_b"))
    write(f"{CPU}, {GPU}", '[target."*-cuda"]\ndependencies.pycore = "*"\npypi-dependencies.addon = "*"')
    names = [file for file in channel.packages if file.startswith("python-") or "core-2.0" in file]
    rows = [f"conda: {index.root}/main/{SUBDIR}/{file}" for file in names]
    wheel = f"pypi: {index.file_url(dist)}"
    Path("pixi.lock").write_text(
        f"version: 7\nplatforms:\n- name: {SUBDIR}\n"
        f"- {{name: {name}, subdir: {SUBDIR}, virtual-packages: [__cuda=12.0]}}\n"
        f"environments:\n  default:\n    packages:\n      {SUBDIR}:\n      - {rows[0]}\n      {name}:\n"
        + "".join(f"      - {row}\n" for row in (*rows, wheel))
        + "packages:\n"
        + "".join(f"- {row}\n" for row in rows)
        + f"- {wheel}\n  name: addon\n  version: '1.0'\n"
    )
    outcome = abisolve("check", "pixi.lock")
    assert (outcome.code, outcome.out.startswith(f"with {label}: addon 1.0 does not link")) == (1, True), outcome.err
    assert bounds(abisolve("fix", "--check", "--json"), 1) == {"libcore<2": "added"}


@pytest.mark.parametrize(
    "more", ['[environments.dev.dependencies]\ntool = "1"\n', '[environments]\ndev.dependencies.tool = "1"\n']
)
def test_a_bound_comes_and_goes_in_an_environment_with_its_own_tables(more):
    write(CPU, more)
    path = Path("pixi.toml")
    original, manager = path.read_text(), Pixi(path)
    manager.rewrite((), [Bound("libcore", "<2", is_conda=True, environment="dev", target=SUBDIR)], running())
    file = PixiManifest(path).read("dev", SUBDIR, RequirementsFile())
    assert [spec.text for spec in (*file.specs, *file.constraints)] == ["tool 1", "python *", "libcore <2"]
    manager.rewrite(manager.bounds(), (), running())
    assert path.read_text() == original
