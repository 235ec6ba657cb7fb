"""`--prebuilt` on pages that mislead: wrong names, wrong folders, dead links. Every page is on loopback."""

import json

import pytest

from abisolve.data import rules_file
from abisolve.packages import publishers
from kit import torches
from kit.environments import Environment
from kit.managers import Project
from kit.publishers import TIED, Publisher, extension, ops, symbol, torch
from kit.wheels import sdist

MMCV = "/dist/{backend}/torch{torch_minor}/index.html"


@pytest.fixture
def publisher(servers, index, tmp_path, monkeypatch):
    """The shipped table is empty here, so that no test can ask a real publisher."""
    (tmp_path / "shipped.toml").write_text("format = 1\n")
    monkeypatch.setattr(rules_file, "PREBUILT", tmp_path / "shipped.toml")
    index.add(*(torch(f"{series}.0") for series in ("2.3", "2.4", "2.5")), sdist("ext", "1.0"))
    return Publisher(servers())


def built_for(series, label):
    return extension("1.0", f"{TIED} {symbol(series)}", label=label)


@pytest.mark.parametrize("is_renamed", [True, False])
def test_swapped_labels_do_not_count(publisher, lock, abisolve, is_renamed):
    def named(label, series):
        return built_for(series, label) if is_renamed else extension(f"1.0+{label}", f"{TIED} {symbol(series)}")

    publisher.page("/links.html", named("pt23cpu", "2.4"), named("pt24cpu", "2.3"))
    outcome = lock("torch\next", *publisher.rule("/links.html"))
    text = outcome.text
    assert outcome.pins == {"ext": "1.0+pt23cpu", "torch": "2.4.0"}
    assert outcome.runs("import ext", "pip")
    assert abisolve("check", "requirements.txt").code == 0
    assert lock("torch\next").text == text
    assert lock("torch==2.3.0\next").pins == {"ext": "1.0+pt24cpu", "torch": "2.3.0"}


def test_install_keeps_the_torch_that_a_mislabelled_wheel_is_for(publisher, install, abisolve):
    publisher.page("/links.html", built_for("2.4", "torch2.3"))
    environment = Environment("venv", torch("2.4.0"))
    outcome = install(environment, "ext", *publisher.rule("/links.html"))
    assert outcome.code == 0, outcome.err
    assert (environment.versions["torch"], environment.error("import ext")) == ("2.4.0", None)


def test_the_other_string_abi_does_not_disprove_a_label(publisher, index, refused):
    old, new = "_ZN2at4nameEv", "_ZN2at4nameB5cxx11Ev"
    index.add(torches.torch("2.6.0", old), torches.torch("2.7.0", new))
    publisher.page("/links.html", extension("1.0", new, label="torch2.6cxx11abiTRUE"))
    assert "torch 2.6" in refused(1, "torch>=2.6\next", *publisher.rule("/links.html"))


def test_wheels_of_one_name_on_each_others_pages(publisher, lock):
    wheels = {series: ops("1.0", f"{TIED} {symbol(series)}") for series in ("2.3", "2.4")}
    publisher.page("/dist/cpu/torch2.3/index.html", wheels["2.4"])
    publisher.page("/dist/cpu/torch2.4/index.html", wheels["2.3"])
    outcome = lock("torch\next", *publisher.rule(MMCV))
    text = outcome.text
    assert (outcome.pins["torch"], wheels["2.4"].sha256 in text) == ("2.4.0", True)
    assert outcome.runs("import ext.ops")
    assert lock("torch\next").text == text


@pytest.mark.parametrize("right", ["cu11torch2.4cxx11abiFALSE", "cu12torch2.4cxx11abiTRUE"])
def test_a_wrong_accelerator_in_a_name_moves_no_torch(publisher, lock, right):
    labels = [f"cu{cuda}torch2.4cxx11abi{abi}" for cuda in (11, 12) for abi in ("FALSE", "TRUE")]
    wheels = [extension("1.0", symbol("2.4", "" if label == right else "B5cxx11"), label=label) for label in labels]
    older = (built_for(series, f"cputorch{series}") for series in ("2.1", "2.2", "2.3"))
    publisher.page("/links.html", *wheels, *older)
    outcome = lock("torch\next", *publisher.rule("/links.html"))
    assert outcome.pins == {"ext": f"1.0+{right.lower()}", "torch": "2.4.0"}


@pytest.mark.parametrize("is_absent", [True, False])
def test_a_bad_file_that_is_named_for_another_torch_stops_nothing(publisher, lock, is_absent):
    bad = built_for("2.3", "torch2.3")
    bad.data = b"not an archive"
    publisher.page("/links.html", bad, built_for("2.4", "torch2.4"))
    if is_absent:
        del publisher.server.folders["links"][bad.filename]
    assert lock("torch\next", *publisher.rule("/links.html")).pins == {"ext": "1.0+torch2.4", "torch": "2.4.0"}


def test_a_list_of_releases_on_a_static_server(publisher, lock):
    publisher.server.add(built := built_for("2.4", "torch2.4"))
    release = {"assets": [{"browser_download_url": publisher.server.file_url(built)}]}
    publisher.server.pages["/v1.0"] = json.dumps(release, indent=1).encode()  # served as text/html
    assert lock("ext", *publisher.rule("/v{version}")).pins["ext"] == "1.0+torch2.4"


def test_a_main_index_beside_pypi_is_private(publisher, index, servers, lock, monkeypatch):
    monkeypatch.setattr(publishers, "default_index", lambda: index.url)
    private = servers()
    private.add(sdist("ext", "1.5"))
    publisher.page("/links.html", built_for("2.4", "torch2.4"))
    outcome = lock("ext", *publisher.rule("/links.html"), "--index-url", private.url, "--extra-index-url", index.url)
    assert (outcome.pins, publisher.server.log) == ({"ext": "1.5"}, [])


def test_a_cpu_build_that_is_named_for_cuda_yields_to_a_real_one(publisher, index, lock):
    index.add(torch("2.6.0", "124"))
    wheels = extension("1.0+pt26cu124", symbol("2.6")), extension("1.0+pt26cu121", symbol("2.6"), 12)
    publisher.page("/links.html", *wheels)
    options = publisher.rule("/links.html")
    assert lock("ext", *options).pins == lock("ext").pins == {"ext": "1.0+pt26cu121", "torch": "2.6.0"}


def test_fix_writes_a_mislabelled_wheel_as_a_source(publisher, index, abisolve, monkeypatch):
    publisher.page("/links.html", built_for("2.3", "torch2.4"), built_for("2.4", "torch2.3cxx11abiTRUE"))
    project = Project("uv", index, monkeypatch)
    project.write("torch", "ext")
    outcome = abisolve("fix", "uv.lock", *publisher.rule("/links.html"))
    assert outcome.code == 0, outcome.err
    assert project.import_error("import ext, torch; assert torch.BUILD == '2.4.0'") is None
    assert abisolve("fix", "--check").code == abisolve("check", "uv.lock").code == 0
