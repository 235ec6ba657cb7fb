"""What environment.yml and .condarc say is followed, refused, or said to be left out."""

import json
import platform
from pathlib import Path

import pytest

from abisolve.solve.conda.condarc import Condarc
from kit.channels import SUBDIR, Channel, conda, isolate
from kit.wheels import tree, wheel


@pytest.fixture(autouse=True)
def channel(index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    return Channel(index)


@pytest.fixture
def lock(abisolve):
    def run(text, *options):
        Path("environment.yml").write_text(text + "\n")
        return abisolve("lock", "--json", *options)

    return run


def urls(outcome):
    assert outcome.code == 0, outcome.err
    return {row["name"]: row["url"] for row in outcome.json["packages"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pip:\n- demo", ":4: `pip:` belongs in the list of dependencies"),
        ("dependencies: [pip]", ":4: `dependencies:` is already on line 2"),
        ("Dependencies: [pip]", ":4: `dependencies:` is already on line 2"),
        ("- pip: [demo]\n  pip: [other]", ":5: `pip:` is already on line 4"),
        ("variables:\n  A: 1\n  A: 2", ":6: `A:` is already on line 5"),
        ("platform: [osx-64]", ":4: `platform:` is not a key of an environment file; is it `platforms:`?"),
        ("pip-repositories: [https://example.org]", ":4: abisolve does not read `pip-repositories:`"),
        ("<<: {platforms: [osx-64]}", ":4: abisolve does not read `<<:`"),
        ("---\ndependencies: [pip]", ":5: a second YAML document"),
        ("- sel(linxu): pip", ":4: sel(linxu) names no platform"),
        ("- pip:\n- demo", ":4: `pip:` is empty"),
        ("- pip\n  - demo", ":4: this item runs on"),
        ("- !include pip", ":4: abisolve does not read the YAML tag !include"),
        ("- main/osx-64::pip", ":4: pip is asked for from osx-64"),
        ("- {}", ":4: expected one name"),
        ("- pip: ['demo --config-settings=a=b']", ":4: conda-lock.yml cannot hold --config-settings"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_line(index, lock, text, message):
    index.add(wheel("demo"))
    outcome = lock(f"channels: [main]\ndependencies:\n- python\n{text}")
    assert (outcome.code, f"environment.yml{message}" in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("variables: {TOKEN: s3cret}", "left out: `variables:` (environment.yml:4)"),
        ("description: mine", "left out: `description:` (environment.yml:4)"),
        ("category: dev", "left out: `category:` (environment.yml:4)"),
        ("- pip # [linux and py<38]", "left out: the selector [linux and py<38] (environment.yml:4)"),
        ("name: app", "a lock cannot hold `name:` (environment.yml:4)"),
    ],
)
def test_what_is_left_out_is_said(lock, text, notice):
    for options in ([], ["--check"]):
        outcome = lock(f"channels: [main]\ndependencies:\n- python\n{text}", *options)
        assert (outcome.code, notice in outcome.err, "s3cret" in outcome.err) == (0, True, False), outcome.err
        assert [line.startswith(notice) for line in outcome.json["notices"]] == [True]


def test_what_holds_nothing_needs_no_word(lock):
    text = "---\nchannels: [main]\nplatforms: null\nvariables:\ncategory: main\ndependencies:\n- python\n- pip:\n---"
    assert lock(text).json["notices"] == []


def test_text_pasted_with_no_break_spaces(lock):
    text = "channels: [main]\ndependencies:\n  - python\n  - pip"
    assert [*urls(lock(text.replace(" ", "\xa0")))] == ["python", "pip"]


def test_condarc_files_merge_in_condas_order(index, lock, monkeypatch, tmp_path):
    places = ["root/condarc.d/a.yml", "base/.condarc", "xdg/conda/condarc", ".config/conda/.condarc"]
    places += [".conda/condarc.d/a.yaml", ".conda/condarc.d/b.yml", ".condarc", "env/.condarc", "own.yml"]
    for number, place in enumerate(places):
        Channel(index, f"at{number}/c{number}")
        tree(tmp_path, {place: f"channels: [c{number}]\ncustom_channels: {{c{number}: '{index.root}/at{number}'}}"})
    tree(tmp_path, {".conda/condarc.d/notes.txt": "channels: [absent]"})
    variables = {"CONDA_ROOT": "root", "MAMBA_ROOT_PREFIX": "base", "XDG_CONFIG_HOME": "xdg", "CONDA_PREFIX": "env"}
    for name, value in (variables | {"CONDARC": "own.yml"}).items():
        monkeypatch.setenv(name, str(tmp_path / value))
    monkeypatch.setenv("CONDA_CHANNELS", "main")
    assert lock("dependencies: [python]").code == 0
    rows = [json.loads(line[4:]) for line in Path("conda-lock.yml").read_text().splitlines() if "used_env" in line]
    assert [row["url"].rpartition("/")[2] for row in rows] == ["main", *(f"c{n}" for n in reversed(range(9)))]


def test_a_final_setting_is_not_added_to(lock, monkeypatch, tmp_path):
    tree(tmp_path, {"base/.condarc": "channels: #!final\n- main", ".condarc": "channels: [absent]"})
    monkeypatch.setenv("CONDA_EXE", str(tmp_path / "base/bin/conda"))
    assert "/main/" in urls(lock("dependencies: [python]"))["python"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("channels: [main]\nchannels: [other]", ".condarc:2: `channels:` is already on line 1"),
        ("channels: [{main: 1}]", "channels must be a list of names"),
        ("custom_multichannels: {both: main}", "custom_multichannels must be"),
    ],
)
def test_a_bad_condarc(lock, text, message):
    Path(".condarc").write_text(text)
    outcome = lock("dependencies: [python]")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize("condarc", ["channels: [main]", ""])
def test_a_spec_with_a_channel_keeps_the_other_channels(channel, index, lock, condarc):
    Path(".condarc").write_text(condarc)
    usual = channel if condarc else Channel(index, "conda-forge")
    usual.add(conda("base"), conda("extra", "2.0"))
    Channel(index, "other").add(conda("extra"))
    found = urls(lock("dependencies: [base, 'other::extra']"))
    assert (f"/{usual.name}/" in found["base"], "/other/" in found["extra"]) == (True, True)


def test_a_spec_may_name_a_group_of_channels_or_a_subdir(index, lock):
    Path(".condarc").write_text("default_channels: [main, other]")
    Channel(index, "other").add(conda("extra"))
    for name in ("defaults", f"other/{SUBDIR}"):
        assert "/other/" in urls(lock(f"channels: [main]\ndependencies: ['{name}::extra']"))["extra"]


def test_nodefaults_drops_the_defaults_of_condarc(lock):
    Path(".condarc").write_text("channels: [defaults, main]\ndefault_channels: [absent]")
    assert lock("channels: [nodefaults]\ndependencies: [python]").code == 0


@pytest.mark.parametrize("name", ["{root}/main/noarch", f"{{root}}/main/{SUBDIR}/", "main/noarch", "main/osx-64"])
def test_a_channel_may_end_in_a_subdir(index, lock, name):
    outcome = lock(f"channels: ['{name.format(root=index.root)}']\ndependencies: [python]")
    assert urls(outcome)["python"].startswith(f"{index.root}/main/{SUBDIR}/python")
    assert ("left out: the subdir osx-64" in outcome.err) == ("osx" in name)


def test_pkgs_main_is_one_of_the_default_channels(index, lock):
    condarc = Condarc(lambda: index.root)
    assert condarc.urls("pkgs/main", Path()) == condarc.urls("defaults", Path())[:1]
    Channel(index, "mirror/pkgs/main")
    for text in ("default_channels: ['{}/mirror/pkgs/main']", "custom_channels: {{pkgs/main: '{}/mirror'}}"):
        Path(".condarc").write_text(text.format(index.root))
        assert "/mirror/pkgs/main/" in urls(lock("channels: [pkgs/main]\ndependencies: [python]"))["python"]


def test_a_local_channel_with_only_compressed_records(channel, index, lock, tmp_path):
    def publish():
        for path, data in index.pages.items():
            if path.startswith(f"/main/{SUBDIR}/"):
                (tmp_path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / path[1:]).write_bytes(data)

    text = f"channels: ['{(tmp_path / 'main').as_uri()}']\ndependencies: [data]"
    for version in ("1.0", "2.0"):
        channel.add(conda("data", version))
        publish()
        assert urls(lock(text, "-U"))["data"] == (tmp_path / f"main/{SUBDIR}/data-{version}-0.conda").as_uri()
    Path(f"main/{SUBDIR}/repodata.json.zst").write_text("not zstd")
    assert "repodata.json.zst is damaged" in lock(text).err


@pytest.mark.parametrize("output", ["conda-lock.yml", "conda.lock"])
def test_the_header_names_the_platforms_that_were_left_out(lock, output):
    one_platform = (
        [f"--platform=linux_{platform.machine()}"] if output.endswith(".yml") else []
    )  # an explicit file holds one
    lock(f"channels: [main]\nplatforms: [osx-arm64, {SUBDIR}]\ndependencies: [python]", "-o", output, *one_platform)
    assert "\n# left out: the platform osx-arm64" in Path(output).read_text()
