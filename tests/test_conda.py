"""Conda and mixed environments, on a small channel, with the real loader under the environment's own python."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kit.channels import SITE, VERSION, Channel, Link, conda, isolate, project, python, split_core
from kit.native import SUFFIX, library, module
from kit.wheels import addon, package, wheel

STANDARD = f"lib/python{VERSION}/lib-dynload/_db{SUFFIX}"


@pytest.fixture
def channel(index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    channel = Channel(index)
    channel.add(*split_core("1.0", "core_a", old_format=True), *split_core("2.0", "core_b"))
    return channel


@pytest.fixture
def solve(abisolve, channel):
    def run(specs, pip="", *options, channels="main"):
        section = [{"pip": pip.split()}] * bool(pip)
        Path("environment.yml").write_text(
            f"channels: [{channels}]\ndependencies: {json.dumps(specs.split() + section)}"
        )
        return abisolve("lock", "--json", *options)

    return run


def versions(outcome):
    assert outcome.code == 0, outcome.err
    return {row["name"]: row["version"] for row in outcome.json["packages"] if row["name"] not in ("pip", "python")}


def loads(channel, outcome, *modules):
    return channel.loads(outcome.json["packages"], channel.server.folders.get("simple", {}).values(), *modules)


def test_a_conda_package_meets_a_pip_requirement_and_moves_a_wheel(channel, index, solve):
    index.add(addon("1.0", "core_a"), addon("2.0", "core_b"), wheel("core", "9.0"))
    assert "core_b" in loads(channel, solve("pycore=1", "addon", "--no-abi"), "core", "addon")
    outcome = solve("pycore=1", "addon")
    assert versions(outcome) == {"libcore": "1.0", "pycore": "1.0", "addon": "1.0"}
    assert "moved: addon 1.0 (not 2.0), held by conda:libcore 1.0" in outcome.err
    assert loads(channel, outcome, "core", "addon") is None


def test_an_upgrade_that_moves_nothing_names_the_holder(solve):
    solve("pycore=1")
    said = solve("pycore=1", "", "-P", "pycore", "-P", "libcore", "-P", "python").err
    assert "is held by environment.yml:2, which requires pycore=1" in said
    assert "libcore 1.0 is held by pycore 1.0, which requires libcore" in said


def test_a_wheel_moves_a_conda_package(channel, index, solve):
    index.add(addon("1.0", "core_a"))
    outcome = solve("pycore", "addon")
    assert versions(outcome) == {"libcore": "1.0", "pycore": "1.0", "addon": "1.0"}
    assert "# abisolve: held by addon 1.0: not 2.0" in Path("conda-lock.yml").read_text()
    assert loads(channel, outcome, "core", "addon") is None


def test_a_version_that_the_pip_side_needs_moves_a_conda_package(index, solve):
    index.add(wheel("demo", requires=["core[more]<2"]), wheel("helper"))
    assert versions(solve("pycore", "demo")) == {"libcore": "1.0", "pycore": "1.0", "demo": "1.0", "helper": "1.0"}
    assert "requires core<2" in solve("pycore=2", "demo").err


def test_the_environments_library_takes_the_place_of_the_hosts(channel, index, solve):
    old = library("libstdc++.so.6", "one", script="GLIBCXX_3.4 { global: one; };")
    channel.add(conda("libstdcxx", "5.0", {"lib/libstdc++.so.6": old}))
    newer = library("libstdc++.so.6", "_ZSt9terminatev", script="GLIBCXX_3.4 { global: _ZSt9terminatev; };")
    index.add(package("demo", "2.0", module(uses="_ZSt9terminatev", needs=[newer])), package("demo", "1.0", module()))
    assert versions(solve("python", "demo"))["demo"] == "2.0"
    assert "_ZSt9terminatev" in loads(channel, solve("python libstdcxx", "demo", "--no-abi"), "demo")
    outcome = solve("python libstdcxx", "demo")
    assert (versions(outcome)["demo"], loads(channel, outcome, "demo")) == ("1.0", None)


def test_a_project_comes_from_conda_where_no_wheel_links(channel, index, solve):
    index.add(addon("1.0", "core_a"))
    ext = module(uses="core_b", needs=["libcore.so"])
    channel.add(*(project("addon", v, ext, depends=["pycore"], stated=f"{v}a0+git") for v in ("1.0", "2.0")))
    outcome = solve("pycore=2", "addon==1.0")
    assert [(row["version"], row["manager"]) for row in outcome.json["packages"] if row["name"] == "addon"] == [
        ("1.0", "conda")
    ]
    assert "addon 1.0 is taken from conda" in outcome.err
    assert loads(channel, outcome, "core", "addon") is None


def test_a_namesake_on_the_channel_is_not_taken(channel, index, solve):
    index.add(addon("1.0", "core_a"))
    channel.add(conda("addon", "1.0", {"share/addon.txt": "another thing"}))
    outcome = solve("pycore=2", "addon")
    assert (outcome.code, "core_a" in outcome.err) == (1, True)


@pytest.mark.parametrize("spec", ["db=1", "db"])
def test_a_package_that_overwrites_a_library_of_the_standard_modules(channel, solve, spec):
    def files(defines):
        return {"lib/libdb.so.0": Link("libdb.so.0.8"), "lib/libdb.so.0.8": library("libdb.so.0", defines)}

    channel.add(python({STANDARD: module("_db", "db_new", ["libdb.so.0"])}, ["libdb"]))
    channel.add(conda("libdb", "2.0", files("db_old db_new")), conda("db", "1.0", files("db_old")), conda("db", "0.9"))
    outcome = solve(f"python {spec}")
    if spec == "db":
        assert versions(outcome)["db"] == "0.9"
    else:
        assert (outcome.code, "db_new" in outcome.err, "overwrites" in outcome.err) == (1, True, True), outcome.err


def test_a_library_that_no_module_needs_is_not_judged(channel, solve):
    channel.add(conda("tools", files={"lib/libtool.so": library("libtool.so", uses="absent")}))
    assert solve("python tools", "", "--strict").code == 0


def test_a_link_to_a_folder(channel, solve):
    files = {"targets/lib/libdeep.so": library("libdeep.so", "deep"), "lib64": Link("targets/lib")}
    ext = module(uses="deep", needs=["libdeep.so"], runpath="$ORIGIN/../../../../lib64")
    channel.add(conda("deep", files=files), project("demo", "1.0", ext, depends=["deep"]))
    assert loads(channel, solve("demo", "", "--strict"), "demo") is None


def test_a_side_module_that_nothing_saves_is_lost(channel, solve):
    channel.add(project("demo", "1.0", module(), {f"{SITE}/demo/side{SUFFIX}": module("side", "absent")}))
    assert "lost: demo 1.0: demo/side" in solve("demo").err


def test_a_side_module_is_lost_while_another_fault_is_mended(channel, index, solve):
    index.add(addon("1.0", "core_a"))
    channel.add(project("demo", "1.0", module(), {f"{SITE}/demo/side{SUFFIX}": module("side", "absent")}))
    outcome = solve("demo pycore", "addon")
    assert versions(outcome)["libcore"] == "1.0"
    assert "lost: demo 1.0: demo/side" in outcome.err
    assert loads(channel, outcome, "demo", "core", "addon") is None


def test_more_versions_fail_than_there_are_tries(channel, index, solve):
    index.add(addon("1.0", "core_a"))
    channel.add(*(package for number in range(3, 33) for package in split_core(f"{number}.0", "core_b")))
    outcome = solve("pycore", "addon")
    assert versions(outcome)["libcore"] == "1.0"
    assert loads(channel, outcome, "core", "addon") is None


@pytest.mark.parametrize("output", ["conda-lock.yml", "conda.lock"])
def test_pins_stay_and_check_reads_the_lock(channel, index, solve, abisolve, output):
    index.add(addon("1.0", "core_b"))
    solve("pycore", "addon", "-o", output)
    text = Path(output).read_text()
    channel.add(*split_core("3.0", "core_b"), *split_core("4.0", "core_c"))
    index.add(addon("1.1", "core_b"))
    assert solve("pycore", "addon", "-o", output, "--check").code == abisolve("check", output).code == 0
    assert Path(output).read_text() == text
    assert versions(solve("pycore", "addon", "-o", output, "-U")) == {"libcore": "3.0", "pycore": "3.0", "addon": "1.1"}
    assert solve("pycore", "addon", "-o", output, "--check", "--offline").code == 0
    solve("pycore", "addon", "-o", output, "-U", "--no-abi")
    assert abisolve("check", output).code == 1


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
@pytest.mark.parametrize("output", ["conda-lock.yml", "conda.lock"])
def test_micromamba_installs_the_lock(solve, output, tmp_path):
    solve("pycore=1", "", "-o", output)
    command = ["micromamba", "create", "-qy", "--no-rc", "-r", tmp_path / "root", "-p", tmp_path / "env", "-f", output]
    subprocess.run(command, check=True)
    assert subprocess.run(["env/bin/python", f"env/{SITE}/core/_ext{SUFFIX}"]).returncode == 0


@pytest.mark.parametrize(("defines", "code"), [("core_a", 0), ("core_b", 1)])
def test_an_installed_prefix(abisolve, defines, code):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    Path("env/conda-meta").mkdir()
    for installed in (
        *split_core("1.0", defines),
        project("addon", "1.0", module(uses="core_a", needs=["libcore.so"])),
    ):
        record = (
            installed.record
            | {"files": [*installed.files]}
            | ({"depends": ["pycore"]} if "addon" in installed.filename else {})
        )
        Path(f"env/conda-meta/{installed.filename}.json").write_text(json.dumps(record))
        for path, content in installed.files.items():
            Path("env", path).parent.mkdir(parents=True, exist_ok=True)
            (Path.symlink_to if isinstance(content, Link) else Path.write_bytes)(Path("env", path), content)
    outcome = abisolve("check", "--python=env")
    assert (outcome.code, "core_a" in outcome.out) == (code, bool(code))
    assert "unknown" not in outcome.err


@pytest.mark.parametrize(
    ("options", "version"),
    [("--cuda-driver=550.54", "2.0"), ("--cuda-driver=470.1", "1.0"), ("--torch-backend=cu126", "2.0")],
)
def test_the_virtual_packages_follow_the_flags(channel, solve, options, version):
    channel.add(
        conda("gpu", "1.0"), conda("gpu", "2.0", depends=["__cuda >=12"]), conda("gpu", "3.0", depends=["__glibc >=9"])
    )
    assert versions(solve("gpu", "", options))["gpu"] == version


@pytest.mark.parametrize(
    ("options", "cuda"),
    [
        ("--cuda-driver=550.54", "12.4"),
        ("--cuda-driver=550", "12.4"),
        ("--cuda-driver=535.104.05", "12.2"),
        ("--cuda-driver=551.61", "12.4"),  # as Windows numbers it
        ("--cuda-driver=470.57.02", "11.4"),
        ("--cuda-driver=440.33", "10.2"),
        ("--cuda-driver=590.44.01", "13.1"),
        ("--cuda-driver=550.54 --torch-backend=cu126", "12.4"),
    ],
)
def test_cuda_is_the_newest_that_the_driver_supports(channel, solve, options, cuda):
    releases = "10.2 11.0 11.4 11.5 12.0 12.2 12.3 12.4 12.5 12.6 13.0 13.1 13.2"
    channel.add(*(conda("gpu", release, depends=[f"__cuda >={release}"]) for release in releases.split()))
    assert versions(solve("gpu", "", *options.split()))["gpu"] == cuda


def test_a_mirror_from_condarc_and_a_token_that_stays_secret(channel, index, solve, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    index.pages = {f"/t/s3cret/mirror{path}": data for path, data in index.pages.items()}
    Path(".condarc").write_text(f"custom_channels:\n  main: {index.root}/t/$TOKEN/mirror\n")
    outcome = solve("main::pycore")
    assert f"{index.root}/mirror/main/" in Path("conda-lock.yml").read_text()
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(b"s3cret" in data for data in [*written, (outcome.out + outcome.err).encode()])


def test_a_crawl_spares_a_lock_the_downloads(channel, index, solve, abisolve):
    assert abisolve("crawl", "--conda-channel=main", "python", "pip", "pycore", "libcore", "-o", "out").code == 0
    assert "conda:libcore 1.0:" in abisolve("which", "core_a").out
    index.log.clear()
    assert solve("pycore pip", "", "--symbol-index=out", "--cache-dir=fresh").code == 0
    assert all("repodata" in request.path for request in index.log)


@pytest.mark.parametrize(
    ("text", "options", "code", "message"),
    [
        ("dependencies: [pycore]", "-o lock.yml", 2, "its name must end in -lock.yml"),
        ("dependencies: [pycore]", "-o pylock.toml", 2, "an environment file gives a conda lock"),
        ("dependencies: [pycore, {pip: [demo]}]", "-o - --format explicit", 2, "two files"),
        ("platforms: [osx-arm64]\ndependencies: [pycore]", "--platform=linux", 2, "is for osx-arm64"),
        ("dependencies:\n- python\n- pycore >>1", "", 2, "environment.yml:4: malformed match spec"),
        ("dependencies:\n- python\n- pip:\n  - demo>>1", "", 2, "environment.yml:5: malformed requirement"),
        ("dependencies:\n- python: 3", "", 2, "environment.yml:3: `python:` is not `pip:`"),
        ("dependencies:\n\t- python", "", 2, "environment.yml:3: it is not valid YAML"),
        ("dependancies: [python]", "", 2, "environment.yml:2: this is not an environment file"),
        ("dependencies: [absent]", "", 1, "absent"),
        ("dependencies: ['other::python']", "", 3, "is not a conda channel"),
    ],
)
def test_a_bad_request(channel, index, abisolve, text, options, code, message):
    index.add(wheel("demo"))
    Path("environment.yml").write_text(f"channels: [main]\n{text}\n")
    outcome = abisolve("lock", *options.split())
    assert (outcome.code, message in outcome.err) == (code, True), outcome.err


def test_without_the_extra_one_line_says_what_to_install(solve, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    outcome = solve("python")
    assert (outcome.code, outcome.err.count("\n"), "pip install py-rattler" in outcome.err) == (2, 1, True)


@pytest.mark.parametrize("old_format", [False, True])
def test_a_damaged_package_never_crashes(abisolve, old_format):
    sound, chance, codes = split_core("1.0", "core_a", old_format=old_format)[0], random.Random(0), set()
    for number in range(40):
        data = bytearray(sound.data)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path = Path(str(number), sound.filename)
        path.parent.mkdir()
        path.write_bytes(data)
        Path("conda.lock").write_text(f"@EXPLICIT\n{path}\n")
        codes.add(abisolve("check", "conda.lock", "--json").code)
    assert 2 in codes
    assert codes <= {0, 2}


def test_an_explicit_file_names_its_wheels_and_spares_the_users_own(index, solve, abisolve):
    index.add(addon("1.0", "core_a"))
    Path("requirements.txt").write_text("# mine\n")
    solve("pycore", "addon", "-o", "conda.lock", "--no-abi")
    assert (Path("requirements.txt").read_text(), abisolve("check", shutil.copy("conda.lock", "copy")).code) == (
        "# mine\n",
        1,
    )
    Path("conda-requirements.txt").unlink()
    assert abisolve("check", "conda.lock").code == 2


def test_a_dry_run_prints_both_files_of_an_explicit_lock(index, solve, abisolve):
    index.add(addon("1.0", "core_a"))
    solve("pycore", "addon", "-o", "conda.lock", "--no-abi")
    printed = abisolve("lock", "-o", "conda.lock", "--no-abi", "-n").out
    assert printed == Path("conda.lock").read_text() + "\n" + Path("requirements.txt").read_text()


def test_a_lock_that_holds_other_platforms_is_not_overwritten(solve):
    solve("pycore")
    text = Path("conda-lock.yml").read_text().replace('platform: "linux', 'platform: "osx', 1)
    Path("conda-lock.yml").write_text(text)
    assert ("which would be lost" in solve("pycore").err, Path("conda-lock.yml").read_text()) == (True, text)


def test_selectors_and_comments_that_look_like_them(channel, abisolve):
    lines = ["python # [optional]", "pip  # [linux and not win]", "absent # [win or osx]", "sel(win): absent"]
    Path("environment.yml").write_text("channels: [main]\ndependencies:\n" + "".join(f"- {line}\n" for line in lines))
    assert [row["name"] for row in abisolve("lock", "--json").json["packages"]] == ["python", "pip"]


@pytest.mark.parametrize("option", ["-climits.txt", "-Pcore==1.0", "-Ppycore==1.0", "-Plibcore==1.0"])
def test_constraints_and_upgrades_reach_the_conda_side(solve, option):
    Path("limits.txt").write_text("core==1.0")
    assert versions(solve("pycore"))["pycore"] == "2.0"
    assert versions(solve("pycore", "", option))["pycore"] == "1.0"
