"""One lock for several targets. The real pip and uv say what it installs on each."""

import os
import platform
import re
import tomllib
from pathlib import Path

import pytest
import yaml

import abisolve as api
from kit import real, wine
from kit.channels import VERSION, Channel, conda, isolate
from kit.macho import needs_tools
from kit.managers import Project, bounds
from kit.systems import addon, core, install_for, plain
from kit.wheels import sdist, wheel

pytestmark = [
    needs_tools("clang", "ld64.lld", "lld-link", "llvm-dlltool"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the Linux wheels are compiled for this machine"),
]
THREE = "linux", "macos", "windows"
ALL = "--platforms=linux,macos,windows"
MUSL = "musllinux_1_2_x86_64"
LINUX, MACOS, WINDOWS = (
    f"CPython {VERSION} on {name}" for name in ("manylinux_2_28_x86_64", "macosx_14_0_arm64", "win_amd64")
)
both_formats = pytest.mark.parametrize("output", ["requirements.txt", "pylock.toml"])


@pytest.fixture
def team(index):
    """core 3.0 has lost addon's symbol on Windows alone."""
    for system in THREE:
        index.add(addon(system, "1.0", "core_b"), core(system, "1.0", "core_a"), core(system, "2.0", "core_a core_b"))
        index.add(core(system, "3.0", "core_a" if system == "windows" else "core_a core_b"))
    return index


def lines(outcome):
    """The requirements of a requirements.txt, without their hashes."""
    return [line.removesuffix(" \\") for line in outcome.text.splitlines() if line[:1].isalpha()]


def notes(outcome):
    return re.findall(r"# abisolve: (.*)", outcome.text)


def installs(system, output, dists, installers=("pip", "uv"), python=VERSION):
    """Whether each installer takes these very wheels on a system, and no others."""
    for installer in installers:
        if (installer, output) == ("pip", "pylock.toml") and system != "linux":
            continue  # pip takes no --platform with a pylock.toml
        site = Path(f"{system}-{python}-{installer}").absolute()
        done = install_for(system, installer, output, site, python)
        assert done.returncode == 0, done.stderr
        assert {path.name.partition("-")[0] for path in site.glob("*.dist-info")} == {dist.name for dist in dists}
        assert all(real.holds(site, dist) for dist in dists)
    return True


@both_formats
def test_one_version_that_links_everywhere_is_installed_everywhere(team, lock, abisolve, output):
    team.add(wheel("colour"))
    outcome = lock("addon\ncolour ; os_name == 'nt'", ALL, "-o", output)
    assert outcome.code == 0, outcome.err
    assert Path(output).read_text().count("sys_platform == 'win32'") == 1 + output.endswith(".toml")
    for system in THREE:
        expected = [addon(system, "1.0", "core_b"), core(system, "2.0", "core_a core_b")]
        assert installs(system, output, expected + [wheel("colour")] * (system == "windows"))
    assert real.python("import addon", Path(f"linux-{VERSION}-pip")) is None
    assert abisolve("check", output, "--json").json["targets"] == [LINUX, MACOS, WINDOWS]


def test_the_windows_files_import_under_wine_and_those_without_link_checks_do_not(team, lock):
    wine.home()
    for site, options, fails in (("newest", ["--no-abi"], True), ("checked", ["-U"], False)):
        assert lock("addon", ALL, *options).code == 0
        assert install_for("windows", "uv", "requirements.txt", site).returncode == 0
        assert ("core_b" in (wine.python("import addon", Path(site)) or "")) == fails


def test_the_lock_names_its_targets_and_says_who_holds_a_pin(team, lock):
    outcome = lock("addon", ALL)
    assert lines(outcome) == ["addon==1.0", "core==2.0"]
    assert outcome.text.startswith(
        f"# Locked by abisolve (lock format 2) for these targets:\n# - {LINUX}\n# - {MACOS}\n# - {WINDOWS}\n"
    )
    checked = [dist for dist in team.folders["simple"].values() if dist.version == ("2.0", "1.0")[dist.name == "addon"]]
    assert sorted(re.findall(r"sha256:(\w+)", outcome.text)) == sorted(dist.sha256 for dist in checked)
    shared, held = notes(outcome)
    assert shared.startswith("[manylinux_2_28_x86_64, macosx_14_0_arm64] shared with other targets: not 3.0")
    assert held.startswith("[win_amd64] held by addon 1.0: not 3.0")


@both_formats
def test_the_next_lock_keeps_the_targets_and_the_pins(team, lock, output):
    lock("addon", ALL, "-o", output)
    first = Path(output).read_text()
    team.add(*(core(system, "4.0", "core_b") for system in THREE))
    assert (lock("addon", "-o", output, "--check").code, lock("addon", "-o", output).code) == (0, 0)
    assert Path(output).read_text() == first
    changes = lock("addon", "-o", output, "-P", "core", "--json").json["changes"]
    assert [(row["name"], row["after"], row["targets"]) for row in changes] == [
        ("core", "4.0", [LINUX, MACOS, WINDOWS])
    ]
    assert "shared with" not in Path(output).read_text()


def test_a_new_target_takes_the_pins_and_a_dropped_one_is_told(team, lock):
    lock("core==2.0", "--platform=linux")
    assert lines(lock("core", ALL)) == ["core==2.0"]
    outcome = lock("core", "--platforms=macos,windows", "--quiet")
    assert (lines(outcome), f"no longer locked for {LINUX}" in outcome.err) == (["core==2.0"], True)


@both_formats
def test_a_list_of_one_target_gives_the_format_of_one(team, lock, output):
    texts = []
    for option in ("--platform=windows", "--platforms=windows,win-64"):
        assert lock("addon", option, "-o", output, "--no-header").code == 0
        texts.append(Path(output).read_text())
        os.remove(output)
    assert texts[0] == texts[1]
    assert "targets" not in texts[0]


@both_formats
def test_a_fork_where_no_version_links_on_both(index, lock, output):
    for system, uses in (("macos", "core_a"), ("osx-64", "core_b")):
        index.add(addon(system, "1.0", uses), core(system, "1.0", "core_a"), core(system, "2.0", "core_b"))
    outcome = lock("addon", "--platforms=osx-arm64,osx-64", "-o", output)
    assert "differs: core 1.0 for macosx_14_0_arm64; 2.0 for macosx_14_0_x86_64" in outcome.err
    first = Path(output).read_text()
    assert re.findall(r"\[(\w+)\] differs by target: not (\S+): in addon 1.0, .* that core \2 lacks", first) == [
        ("macosx_14_0_arm64", "2.0"),
        ("macosx_14_0_x86_64", "1.0"),
    ]
    assert installs("macos", output, [addon("macos", "1.0", "core_a"), core("macos", "1.0", "core_a")], ["uv"])
    assert installs("osx-64", output, [addon("osx-64", "1.0", "core_b"), core("osx-64", "2.0", "core_b")])
    assert (lock("addon", "-o", output).code, Path(output).read_text()) == (0, first)


def test_a_fork_has_the_fewest_versions_and_says_why(index, lock):
    ranges = {"1": "<3.11", "2": ">=3.10,<3.12", "3": ">=3.11", "4": ">=3.12"}
    dists = {version: wheel("lib", version, requires_python=pythons) for version, pythons in ranges.items()}
    index.add(*dists.values())
    outcome = lock("lib", "--python-versions=3.9,3.10,3.11,3.12")
    assert lines(outcome) == ["lib==1 ; python_version < '3.11'", "lib==3 ; python_version >= '3.11'"]
    assert "[Python 3.9, Python 3.10] differs by target: not 3: each file of lib 3 requires Python >=3.11" in notes(
        outcome
    )
    assert installs("linux", "requirements.txt", [dists["1"]], ["uv"], "3.10")
    assert installs("linux", "requirements.txt", [dists["3"]], ["uv"], "3.12")


def test_a_fork_that_the_user_asked_for_stays_until_it_is_upgraded(index, lock):
    index.add(wheel("lib", "1"), wheel("lib", "2"))
    outcome = lock("lib<2 ; os_name == 'nt'\nlib>=2 ; os_name != 'nt'", ALL)
    forked = ["lib==2 ; sys_platform != 'win32'", "lib==1 ; sys_platform == 'win32'"]
    assert lines(outcome) == forked
    assert notes(outcome)[1] == "[win_amd64] differs by target: not 2: requirements.in:1 requires lib<2"
    outcome = lock("lib")
    assert (lines(outcome), "-P lib looks for one version" in notes(outcome)[0]) == (forked, True)
    assert lines(lock("lib", "-P", "lib")) == ["lib==2"]


def test_a_wheel_never_gives_way_to_an_sdist_for_the_sake_of_agreement(index, lock):
    index.add(plain("linux", "lib", "2"), sdist("lib", "1"), plain("windows", "lib", "1"))
    outcome = lock("lib", "--platforms=linux,windows")
    assert [line.split()[0] for line in lines(outcome)] == ["lib==2", "lib==1"]
    assert "an sdist" in notes(outcome)[0]


@both_formats
def test_glibc_and_musl_share_an_entry_and_get_their_own_files(index, lock, output):
    for system in ("linux", MUSL):
        index.add(addon(system, "1.0", "core_b"), core(system, "1.0", "core_b"))
        index.add(core(system, "2.0", "core_a" if system == MUSL else "core_b"))
    assert lock("addon", f"--platforms=linux,{MUSL}", "-o", output).code == 0
    for system in ("linux", MUSL):
        assert installs(system, output, [addon(system, "1.0", "core_b"), core(system, "1.0", "core_b")], ["uv"])


@pytest.mark.parametrize(
    ("on_musl", "message"),
    [({"version": "2.0"}, "no set of versions links on each"), ({"requires": ["more"]}, "needs no more")],
)
def test_glibc_and_musl_cannot_differ(index, refused, on_musl, message):
    index.add(plain("linux", "lib"), plain(MUSL, "lib", **on_musl), wheel("more"))
    error = refused(1, "lib", f"--platforms=linux,{MUSL}")
    assert ("no marker tells" in error, message in error) == (True, True)


def test_extras_and_urls_stay_with_their_own_targets(index, lock):
    app = wheel("app", requires=["helper ; extra == 'more'"], headers=["Provides-Extra: more"])
    direct, usual = plain("windows", "lib", "1.0"), plain("linux", "lib", "1.0")
    index.add(app, wheel("helper"), usual)
    index.add(direct, folder="elsewhere")
    request = f"app[more] ; os_name != 'nt'\napp\nlib\nlib @ {index.file_url(direct, 'elsewhere')} ; os_name == 'nt'"
    assert lock(request, "--platforms=linux,windows", "--no-strip-extras").code == 0
    assert installs("linux", "requirements.txt", [app, wheel("helper"), usual], ["uv"])
    assert installs("windows", "requirements.txt", [app, direct])


@both_formats
def test_a_gpu_backend_is_for_the_systems_that_have_one(index, servers, lock, output):
    mirror, usual = servers(), plain("macos", "torch", "2.0")
    builds = {system: plain(system, "torch", "2.0+cu126") for system in ("linux", "windows")}
    mirror.like_pytorch()
    mirror.add(*builds.values(), plain("linux", "torch", "2.1+cu126"), folder="whl/cu126")
    index.add(usual, plain("macos", "torch", "2.1"), plain("linux", "torch", "2.0"))
    outcome = lock("torch", ALL, "--torch-backend=cu126", f"--torch-index-url={mirror.root}/whl", "-o", output)
    assert "for macosx_14_0_arm64: the torch backend cu126 is not used" in outcome.err
    for system, dist in (builds | {"macos": usual}).items():
        assert installs(system, output, [dist], ["uv"])
    first = Path(output).read_text()
    assert (lock("torch", "-o", output).code, Path(output).read_text()) == (0, first)


@both_formats
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_machine_that_is_no_target_gets_an_error_and_no_unchecked_file(index, lock, output, installer):
    index.add(plain("macos", "lib", "1"), plain("windows", "lib", "2"))
    assert lock("lib", "--platforms=macos,windows", "-o", output).code == 0
    index.add(plain("linux", "lib", "1"), plain("linux", "lib", "2"))
    done = install_for("linux", installer, output, "site")
    assert (bool(done.returncode), list(Path("site").glob("lib*"))) == (True, [])
    assert re.search(r"(?i)hash|environment", done.stderr), done.stderr


def test_a_refusal_names_its_target(team, refused):
    error = refused(1, "addon\ncore==3.0", ALL)
    assert f"no solution for 1 of the 3 targets\nfor {WINDOWS}:" in error
    with pytest.raises(api.NoSolutionError) as raised:
        api.lock(api.LockRequest(requirements=["addon", "core==3.0"], settings=api.Settings(platforms=THREE)))
    assert {fault.target for fault in raised.value.faults} == {WINDOWS}


@both_formats
def test_check_judges_every_target_of_the_header(team, lock, abisolve, output):
    lock("addon", ALL, "--no-abi", "-o", output)
    outcome = abisolve("check", output, "--json")
    assert (outcome.code, [fault["target"] for fault in outcome.json["faults"]]) == (1, [WINDOWS])
    assert f"for {WINDOWS}: " in abisolve("check", output).out
    assert abisolve("check", output, "--platforms=linux,macos").code == 0
    outcome = abisolve("check", output, "--platforms=linux,osx-64")
    assert (bool(outcome.code), f"for CPython {VERSION} on macosx_14_0_x86_64" in outcome.out + outcome.err) == (
        True,
        True,
    )


def test_verify_and_install_take_the_target_that_this_machine_is(team, lock, abisolve):
    Path("empty.txt").touch()
    python = real.environment(Path("venv").absolute(), "empty.txt")
    lock("addon", ALL)
    assert "0 failed" in abisolve("verify", "requirements.txt").err
    assert abisolve("install", "-r", "requirements.txt", "--python", python).code == 0
    assert real.holds(Path(f"venv/lib/python{VERSION}/site-packages"), core("linux", "2.0", "core_a core_b"))
    lock("addon", "--platforms=macos,windows")
    for command in (["verify"], ["install", "--python", python, "-r"]):
        outcome = abisolve(*command, "requirements.txt")
        assert (outcome.code, f"is for {MACOS} and {WINDOWS}, and not for" in outcome.err) == (2, True)


def test_the_targets_can_stand_in_the_settings_file(team, lock):
    settings = f'[tool.abisolve]\nplatforms = ["linux", "windows"]\npython-versions = ["{VERSION}", "3.9"]\n'
    Path("pyproject.toml").write_text(settings)
    assert len(lock("addon", "-o", "pylock.toml", "--json").json["targets"]) == 4
    assert tomllib.loads(Path("pylock.toml").read_text())["requires-python"].startswith(">=3.9,<")
    assert lock("addon", "--platform=macos", f"--python-version={VERSION}", "--json").json["target"] == MACOS


def test_the_api_says_which_targets_install_each_file(team):
    result = api.lock(api.LockRequest(requirements=["addon"], settings=api.Settings(platforms=["windows", "linux"])))
    assert [(item.name, item.filename.rpartition("-")[2], item.targets) for item in result.packages][2:] == [
        ("core", "manylinux_2_17_x86_64.whl", (LINUX,)),
        ("core", "win_amd64.whl", (WINDOWS,)),
    ]
    assert {item.target for item in result.report.objects} == {LINUX, WINDOWS}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--platforms=linux,plan9", "--platforms: plan9 is not a platform"),
        ("--platforms=,", "--platforms is empty"),
        ("--platforms=linux --platform=macos", "not both"),
        ("--platforms linux, macos", "with no spaces"),
        ("--python-versions=3.11,311", "311 is not of the form"),
        ("--python-versions=3.11.2,3.11.9", "take the same wheels"),
        (f"{ALL} --verify", "--verify mends a lock for one target"),
        (f"{ALL} --keep-installed", "is for one environment"),
    ],
)
def test_bad_lists_of_targets(refused, options, message):
    assert message in refused(2, "addon", *options.split())


def test_a_uv_lock_is_judged_and_mended_for_every_target(team, abisolve, monkeypatch):
    uv = Project("uv", team, monkeypatch)
    uv.write("addon")
    uv.run("lock")
    assert abisolve("check", "uv.lock").code == 0
    outcome = abisolve("check", "uv.lock", ALL)
    assert (outcome.code, f"to mend it: abisolve fix uv.lock {ALL}" in outcome.out) == (1, True)
    assert bounds(abisolve("fix", ALL, "--check", "--json"), 1) == {"core<3": "added"}
    assert abisolve("fix", ALL).out.endswith("moved: core 3.0 -> 2.0\n")
    assert f"# abisolve(py{VERSION}-win32-AMD64)" in uv.manifest.read_text()
    uv.upgrade()
    outcome = abisolve("fix", ALL, "--check", "--json")
    assert (bounds(outcome), outcome.json["targets"]) == ({"core<3": "kept"}, [LINUX, MACOS, WINDOWS])


def test_a_bound_that_one_target_gives_up_stays_for_another(index, abisolve, monkeypatch):
    for system in ("linux", "windows"):
        index.add(addon(system, "1.0", "core_a"), core(system, "1.0", "core_a"), core(system, "2.0", "core_b"))
    uv = Project("uv", index, monkeypatch)
    uv.write("addon")
    assert bounds(abisolve("fix", "uv.lock", "--platforms=linux,windows", "--json")) == {"core<2": "added"}
    assert "-linux-" in uv.manifest.read_text()
    index.add(core("linux", "3.0", "core_a"), core("windows", "3.0", "core_b"))
    assert abisolve("fix", "--platforms=linux,windows").code == 0
    assert re.findall(r'"(core.*)",  # abisolve\(py[\d.]+-(\w+)', uv.manifest.read_text()) == [("core<2", "win32")]
    assert abisolve("fix", "--platforms=linux,windows", "--check").code == 0


def test_the_platforms_of_an_environment_file_share_one_conda_lock(index, abisolve, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    Channel(index).add(conda("lib", "1"), conda("lib", "2"), conda("lib", "3"), conda("tool", "2"))
    arm = Channel(index, subdir="linux-aarch64")
    arm.add(conda("lib", "1"), conda("lib", "2"), conda("tool", "1"))
    text = "channels: [main]\nplatforms: [linux-64, linux-aarch64]\ndependencies: [lib, tool]"
    Path("environment.yml").write_text(text)
    outcome = abisolve("lock")
    assert outcome.code == 0, outcome.err
    first = Path("conda-lock.yml").read_text()
    document = yaml.safe_load(first)
    assert sorted(document["metadata"]["platforms"]) == ["linux-64", "linux-aarch64"]
    assert {(row["name"], row["version"], row["url"].split("/")[-2]) for row in document["package"]} == {
        ("lib", "2", "linux-64"),
        ("lib", "2", "linux-aarch64"),
        ("tool", "2", "linux-64"),
        ("tool", "1", "linux-aarch64"),
    }
    assert "shared with other targets: not 3" in first
    assert "differs by target: not 2: the channels have no build of it" in first
    arm.add(conda("lib", "3"))
    assert (abisolve("lock").code, Path("conda-lock.yml").read_text()) == (0, first)
    assert len(abisolve("check", "conda-lock.yml", "--json").json["targets"]) == 2
    Path("environment.yml").write_text(text.replace(", linux-aarch64", ""))
    assert "no longer locked for" in abisolve("lock").err
    assert "aarch64" not in Path("conda-lock.yml").read_text()
