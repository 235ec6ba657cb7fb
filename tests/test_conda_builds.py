"""In an environment file, conda's build of a project takes the place of an sdist that pip would have to compile."""

import json
from pathlib import Path

import pytest

from kit.channels import SITE, SUBDIR, VERSION, Channel, conda, isolate, project, python, split_core
from kit.native import module
from kit.wheels import buildable, core, metadata, sdist, wheel

OUTPUTS = ("conda-lock.yml", "conda.lock")


@pytest.fixture
def channel(index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    return Channel(index)


def write(specs, pip, **more):
    Path("environment.yml").write_text(
        json.dumps({"channels": ["main"], "dependencies": [*specs, {"pip": pip}], **more})
    )


def native(name="addon", version="1.0", requires=()):
    return sdist(name, version, files={"PKG-INFO": metadata(name, version, requires), "setup.py": "", "ext.c": ""})


def build(version="1.0", uses="core_a", name="addon", depends=("pycore",), **more):
    return project(name, version, module(uses=uses, needs=["libcore.so"]), depends=depends, **more)


def locked(outcome):
    assert outcome.code == 0, outcome.err
    return {row["name"]: (row["version"], row["manager"]) for row in outcome.json["packages"]}


@pytest.mark.parametrize("output", OUTPUTS)
def test_the_build_is_taken_with_the_provider_that_it_links_against(channel, index, abisolve, output):
    channel.add(*split_core("1.0", "core_a"), *split_core("2.0", "core_b"), build())
    index.add(native(requires=["helper"]), wheel("helper"))
    write(["pycore"], ["addon"])
    outcome = abisolve("lock", "--json", "-o", output)
    found, text = locked(outcome), Path(output).read_text()
    assert (found["addon"], found["pycore"], "helper" in found) == (("1.0", "conda"), ("1.0", "conda"), False)
    assert channel.loads(outcome.json["packages"], [], "core", "addon") is None
    assert "taken from conda, where pip would have to compile: addon 1.0" in outcome.err
    assert "conda's build, in place of an sdist" in text
    assert abisolve("check", output).code == 0

    index.add(wheel("addon", "2.0"))
    assert (abisolve("lock", "-o", output).code, Path(output).read_text()) == (0, text)
    for option in ("-U", "-Paddon"):
        assert locked(abisolve("lock", "--json", "--dry-run", "-o", output, option))["addon"] == ("2.0", "pip")
    compiled = locked(abisolve("lock", "--json", "--dry-run", "-o", output, "--no-binary", "addon"))
    assert compiled["addon"] == ("1.0", "pip")
    write(["pycore"], ["helper"])
    assert "addon" not in locked(abisolve("lock", "--json", "-o", output))


def test_an_sdist_that_another_needs_is_not_built_for_its_metadata(channel, index, abisolve):
    """As psycopg2, whose setup.py fails without pg_config."""
    files = buildable("addon", prelude="raise SystemExit('no pg_config')") | {"ext.c": ""}
    channel.add(project("addon", "1.0", module()), project("addon", "2.0", module()))
    index.add(sdist("addon", files=files), wheel("app", requires=["addon<2"]))
    write(["python"], ["app"])
    assert locked(abisolve("lock", "--json"))["addon"] == ("1.0", "conda")


def test_what_the_conda_package_leaves_out_comes_from_pip(channel, index, abisolve):
    """As conda-forge's mmcv, which does not depend on OpenCV. conda's ninja has no dist-info."""
    stated = {f"{SITE}/addon-1.0.dist-info/METADATA": metadata("addon", "1.0", ["helper<2", "ninja"])}
    channel.add(project("addon", "1.0", module(), stated, ["ninja"]), conda("ninja"))
    index.add(native(), wheel("helper", "1.0"), wheel("helper", "2.0"))
    write(["python"], ["addon"])
    found, text = locked(abisolve("lock", "--json")), Path("conda-lock.yml").read_text()
    assert [found[name] for name in ("addon", "helper", "ninja")] == [
        ("1.0", "conda"),
        ("1.0", "pip"),
        ("1.0", "conda"),
    ]
    assert (abisolve("lock").code, Path("conda-lock.yml").read_text()) == (0, text)


def test_a_name_that_differs_comes_from_the_data(channel, index, abisolve):
    channel.add(project("torch_scatter", "1.0", module(), conda_name="pytorch_scatter"))
    index.add(native("torch-scatter"))
    write(["python"], ["torch-scatter"])
    assert locked(abisolve("lock", "--json"))["pytorch_scatter"] == ("1.0", "conda")


def test_a_provider_of_the_pip_section_comes_from_conda_too(channel, index, abisolve):
    channel.add(*split_core("1.0", "core_a"), *split_core("2.0", "core_a"), build())
    index.add(native(), core("1.0", "core_a"))
    write(["python"], ["core<2", "addon"])
    outcome = abisolve("lock", "--json")
    assert (locked(outcome)["pycore"], "core" in locked(outcome)) == (("1.0", "conda"), False)
    assert "that brings conda's core 1.0 too" in outcome.err
    text = Path("conda-lock.yml").read_text()
    assert (abisolve("lock").code, Path("conda-lock.yml").read_text()) == (0, text)


def test_a_provider_from_another_index_is_not_replaced(channel, index, abisolve):
    channel.add(*split_core("1.0", "core_a"), build())
    index.add(native())
    index.add(core("1.0", "core_a"), folder="vendor")
    write(["python"], [f"--extra-index-url {index.root}/vendor", "core", "addon"])
    outcome = abisolve("lock", "--json")
    assert (locked(outcome)["core"], locked(outcome)["addon"]) == (("1.0", "pip"), ("1.0", "pip"))
    assert "that would replace core 1.0 with conda's build" in outcome.err


def test_a_gpu_keeps_its_cuda_build(channel, index, abisolve):
    channel.add(*split_core("1.0", "core_a"), build())
    index.add(native(), core("1.0", "core_a", requires=["nvidia-cuda-runtime-cu12"]), wheel("nvidia-cuda-runtime-cu12"))
    write(["python"], ["core", "addon"])
    assert locked(abisolve("lock", "--json", "--dry-run", "--cuda-driver", "550.54"))["core"] == ("1.0", "pip")


def test_a_build_for_cuda_needs_a_driver(channel, index, abisolve):
    channel.add(project("addon", "1.0", module(), depends=["__cuda"]))
    index.add(native())
    write(["python"], ["addon"])
    assert "name the driver with --cuda-driver" in abisolve("lock", "--dry-run").err
    assert locked(abisolve("lock", "--json", "--cuda-driver", "550.54"))["addon"] == ("1.0", "conda")


@pytest.mark.parametrize(
    "case", ["none", "pure", "out of range", "namesake", "no release in common", "fails", "private", "no-binary"]
)
def test_an_sdist_stays_with_what_it_requires(channel, index, abisolve, case):
    source, pip = native(version="2.0", requires=["helper"]), ["addon"]
    builds = {
        "none": [],
        "out of range": [build("1.0")],
        "namesake": [conda("addon", "2.0", {"bin/addon": ""})],
        "no release in common": [build("7.0")],
        "fails": [build("2.0", "absent")],
    }
    channel.add(*split_core("1.0", "core_a"), *builds.get(case, [build("2.0")]))
    if case == "pure":
        source = sdist("addon", "2.0", files={"PKG-INFO": metadata("addon", "2.0", ["helper"]), "setup.py": ""})
    index.add(native(), wheel("helper"))
    index.add(source, folder="private" if case == "private" else "simple")
    more = {"out of range": "addon>=2", "private": f"--extra-index-url {index.root}/private"}
    write(["pycore"], [*pip, "--no-binary addon" if case == "no-binary" else more.get(case, "addon")])
    found, text = locked(abisolve("lock", "--json")), Path("conda-lock.yml").read_text()
    assert (found["addon"], found["helper"]) == (("2.0", "pip"), ("1.0", "pip"))
    assert (abisolve("lock").code, Path("conda-lock.yml").read_text()) == (0, text)


def test_the_builds_that_fit_are_taken_when_another_does_not(channel, index, abisolve):
    channel.add(*split_core("1.0", "core_a"), build(uses="absent"), build(name="plugin"), build(name="inner"))
    index.add(native(requires=["inner"]), native("plugin"), native("inner"))
    write(["pycore"], ["addon", "plugin"])
    outcome = abisolve("lock", "--json")
    assert [locked(outcome)[name][1] for name in ("addon", "plugin", "inner")] == ["pip", "conda", "conda"]
    assert "conda has addon, but no build of it goes with the rest" in outcome.err


def test_an_old_build_does_not_take_python_far_back(channel, index, abisolve):
    old = conda("python", "3.6.1", python().files)
    channel.add(old, project("addon", "1.0", module(), depends=["python 3.6.*"]))
    index.add(native())
    write(["python"], ["addon"])
    found = locked(abisolve("lock", "--json"))
    assert (found["python"][0], found["addon"][1]) == (f"{VERSION}.1", "pip")


def test_a_locked_sdist_stays_until_it_is_upgraded(channel, index, abisolve):
    index.add(native())
    write(["python"], ["addon"])
    assert locked(abisolve("lock", "--json"))["addon"] == ("1.0", "pip")
    channel.add(project("addon", "1.0", module()))
    assert locked(abisolve("lock", "--json", "--rebuild"))["addon"] == ("1.0", "pip")
    assert locked(abisolve("lock", "--json", "-Paddon"))["addon"] == ("1.0", "conda")


def test_each_platform_takes_what_its_subdir_has(channel, index, abisolve):
    Channel(index, subdir="linux-ppc64le").add(conda("python", f"{VERSION}.1"))
    channel.add(project("addon", "1.0", module()))
    index.add(native())
    write(["python"], ["addon"], platforms=[SUBDIR, "linux-ppc64le"])
    outcome = abisolve("lock")
    assert outcome.code == 0, outcome.err
    text = Path("conda-lock.yml").read_text()
    assert f"/{SUBDIR}/addon-1.0-0.conda" in text
    assert "addon-1.0.tar.gz" in text
    assert (abisolve("lock").code, Path("conda-lock.yml").read_text()) == (0, text)


def test_a_pixi_manifest_is_locked_in_the_same_way(channel, index, abisolve):
    channel.add(project("addon", "1.0", module()))
    index.add(native())
    workspace = f'[workspace]\nchannels = ["main"]\nplatforms = ["{SUBDIR}"]\n'
    Path("pixi.toml").write_text(f'{workspace}[dependencies]\npython = "*"\n[pypi-dependencies]\naddon = "*"\n')
    assert locked(abisolve("lock", "pixi.toml", "--json"))["addon"] == ("1.0", "conda")
