"""`--prebuilt`: the wheels on publishers' pages are found, judged and locked. Every page is on loopback."""

import platform
import sys
from pathlib import Path

import pytest

import abisolve as api
from abisolve.data import rules_file
from abisolve.packages import publishers
from kit import channels, kernels, real
from kit.environments import Environment
from kit.publishers import TIED, Publisher, extension, operators, ops, symbol, torch
from kit.wheels import addon, buildable, package, sdist, wheel

PYG, MMCV = "/whl/torch-{torch}+{backend}.html", "/dist/{backend}/torch{torch_minor}/index.html"
PYTHON, MACHINE = f"3.{sys.version_info.minor}", platform.machine()
SERIES = ("2.3", "2.4", "2.5")


@pytest.fixture(autouse=True)
def shipped(tmp_path, monkeypatch):
    """The shipped table is empty here, so that no test can ask a real publisher."""
    path = tmp_path / "shipped.toml"
    path.write_text("format = 1\n")
    monkeypatch.setattr(rules_file, "PREBUILT", path)
    return path


@pytest.fixture
def publisher(servers):
    return Publisher(servers())


def source(version="1.0", name="ext", **page):
    """An sdist whose build fails, so that a solve which opens it fails too."""
    return sdist(name, version, files={"setup.py": "raise SystemExit('it was built')"}, **page)


@pytest.fixture
def torches(index):
    index.add(*(torch(f"{series}.0") for series in SERIES), torch("2.4.1"), source())
    return index


@pytest.fixture
def cuda_torches(index):
    index.add(*(torch(f"{series}.0", "121") for series in SERIES), source())
    return index


def for_torch(series, version="1.0", name="ext", **more):
    return extension(version, symbol(series), name=name, label=f"torch{series}", **more)


@pytest.fixture
def pyg(torches, publisher):
    for series in ("2.3", "2.4"):
        label = f"1.0+pt{series.replace('.', '')}cpu"
        publisher.page(f"/whl/torch-{series}.0+cpu.html", extension(label, symbol(series), requires=()))
    publisher.server.absent = 403  # as S3 answers
    return publisher.rule(PYG)


def test_a_page_for_each_torch_moves_torch_to_the_newest_with_a_wheel(pyg, publisher, lock, abisolve):
    outcome = lock("torch\next", *pyg)
    assert outcome.pins == {"torch": "2.4.1", "ext": "1.0+pt24cpu"}
    assert "moved: torch 2.4.1 (not 2.5.0), held by ext 1.0+pt24cpu" in outcome.err
    assert publisher.pages_asked == [f"/whl/torch-{version}+cpu.html" for version in ("2.5.0", "2.4.1", "2.4.0")]
    assert outcome.runs("import ext", "pip")
    assert outcome.runs("import ext", "uv")
    assert abisolve("check", "requirements.txt").code == 0


def test_the_next_lock_needs_no_flag_and_works_offline(pyg, lock):
    text = lock("torch\next", *pyg).text
    assert lock("torch\next").text == lock("torch\next", "--offline").text == lock("torch\next", "-U").text == text
    assert lock("torch\next", "--check").code == 0


def test_the_lock_alone_knows_its_pages(pyg, lock):
    before = lock("torch<2.4\next", *pyg, "--no-header").pins
    Path("rules.toml").unlink()
    assert lock("torch\next").pins == before == {"torch": "2.3.0", "ext": "1.0+pt23cpu"}
    assert lock("torch\next", "-P", "torch").pins == {"torch": "2.4.1", "ext": "1.0+pt24cpu"}


def test_no_prebuilt_goes_back_to_the_index(pyg, torches, publisher, lock):
    torches.add(sdist("ext", "1.0"))
    lock("torch\next", *pyg)
    publisher.server.log.clear()
    for options in (["--no-prebuilt"], []):
        assert "ext==1.0 " in lock("torch\next", *options).text
    assert publisher.server.log == []


@pytest.fixture
def mmcv(torches, publisher):
    wheels = {series: ops("1.0", f"{TIED} {symbol(series)}") for series in ("2.3", "2.4")}
    publisher.page("/dist/cpu/torch2.3/index.html", wheels["2.3"])
    publisher.page("/dist/cpu/torch2.4.0/index.html", wheels["2.4"])
    return wheels


def test_files_of_one_name_on_each_page_are_told_apart(mmcv, publisher, lock, install):
    outcome = lock("torch==2.3.0\next", *publisher.rule(MMCV))
    assert mmcv["2.3"].sha256 in outcome.text
    outcome = lock("ext", "-U")
    assert (outcome.pins["torch"], mmcv["2.4"].sha256 in outcome.text) == ("2.4.1", True)
    assert outcome.runs("import ext.ops", "pip")
    assert "pip would keep one that is installed" in outcome.err
    assert "was replaced" not in outcome.err
    environment = Environment("venv", torch("2.3.0"), mmcv["2.3"])
    installed = install(environment, "--allow-replace", "ext", "-r", "requirements.txt")
    assert (installed.code, environment.error("import ext.ops")) == (0, None), installed.err
    assert environment.versions["torch"] == "2.4.1"


def test_a_wheel_on_the_wrong_page_is_not_taken_without_its_module(mmcv, publisher, lock, refused):
    publisher.page("/dist/cpu/torch2.5/index.html", mmcv["2.4"])
    options = publisher.rule(MMCV)
    assert lock("torch\next", *options).pins["torch"] == "2.4.1"
    assert "at::v24" in refused(1, "torch==2.5.0\next", *options)


def test_an_unlabelled_wheel_stays_with_the_torch_of_its_page_though_it_links_with_others(torches, publisher, lock):
    publisher.page("/dist/cpu/torch2.3/index.html", ops("1.0", TIED))
    assert lock("torch\next", *publisher.rule(MMCV)).pins["torch"] == "2.3.0"


def test_libraries_whose_names_the_code_puts_together_are_judged(torches, publisher, lock, check):
    wrong, right = operators("1.0+pt25cpu", symbol("2.3")), operators("1.0+pt24cpu", symbol("2.4"))
    publisher.page("/links.html", wrong, right)
    outcome = lock("ext", *publisher.rule("/links.html"))
    assert outcome.pins == {"ext": "1.0+pt24cpu", "torch": "2.4.1"}
    assert outcome.runs("import ext")
    assert real.python("import ext", real.unpack([wrong, torch("2.5.0")], Path("site").absolute())) is not None
    assert check([wrong, torch("2.5.0")]).code == 1


def test_a_github_release_with_wrong_abi_labels(cuda_torches, publisher, servers, lock):
    cuda_torches.add(source("1.1"), source("0.9"))
    right = extension("1.0", symbol("2.4"), 12, label="cu12torch2.4cxx11abiFALSE")
    wheels = [
        extension("1.0", symbol("2.4", "B5cxx11"), 12, label="cu12torch2.4cxx11abiTRUE"),
        extension("1.0", symbol("2.5"), 11, label="cu12torch2.5cxx11abiTRUE"),  # it is for CUDA 11
        extension("1.0", symbol("2.5"), 11, label="cu11torch2.5cxx11abiTRUE"),
    ]
    publisher.like_github(servers(), {"v1.1": [], "v1.0": [*wheels, right]})
    outcome = lock("torch\next", *publisher.rule("/releases/tags/v{version}"))
    assert f"ext @ {publisher.server.root}/download/v1.0/ext-1.0%2Bcu12torch2.4cxx11abiFALSE-" in outcome.text
    assert (outcome.pins["torch"], "SECRET" in outcome.text) == ("2.4.0", False)
    assert outcome.runs("import ext", "pip")
    assert outcome.runs("import ext", "uv")


def test_the_page_of_a_release_that_a_package_pins_is_read(torches, publisher, servers, lock):
    torches.add(*(source(f"1.{minor}") for minor in range(1, 30)), wheel("app", requires=["ext<1.2"]))
    publisher.like_github(servers(), {"v1.29": [for_torch("2.5", "1.29")], "v1.1": [for_torch("2.5", "1.1")]})
    assert lock("app", *publisher.rule("/releases/tags/v{version}")).pins["ext"] == "1.1+torch2.5"
    assert publisher.pages_asked == ["/releases/tags/v1.1"]


def test_a_collection_is_read_only_when_it_is_named(torches, publisher, servers, lock, refused):
    releases = {"v0.2": [for_torch("2.3")], "v0.1": [for_torch("2.5")]}
    publisher.like_github(servers(), releases, per_page=1)
    options = publisher.rule("/releases", collection="friend")
    torches.add(sdist("ext", "1.0"))
    assert (lock("ext", "--prebuilt", "--rules", "rules.toml").pins, publisher.server.log) == ({"ext": "1.0"}, [])
    assert lock("ext", *options).pins == {"ext": "1.0+torch2.5", "torch": "2.5.0"}
    assert "--prebuilt-from fiend is not friend" in refused(2, "ext", "--prebuilt-from", "fiend", *options[2:])


@pytest.mark.parametrize("page", ["/simple/{backend}/{project}/", "/simple/{backend}/"])
def test_a_simple_index_for_each_backend_has_a_project_that_the_index_lacks(cuda_torches, publisher, lock, page):
    version = "0.6+cu.12.1.torch.2.4"
    publisher.server.add(extension(version, TIED, 12, name="detect", requires=["torch==2.4.*"]), folder="simple/cu121")
    assert lock("detect>=0.5", *publisher.rule(page, "detect")).pins == {"detect": version, "torch": "2.4.0"}


@pytest.mark.parametrize("label", ["torch2.4", "torch240cpu", "pt2.4.0cpu", "cpu.torch.2.4", "cputorch24"])
def test_a_build_for_another_minor_is_not_taken_because_it_happens_to_link(torches, publisher, lock, label):
    publisher.page("/links.html", extension("1.0", TIED, label=label))
    assert lock("ext", *publisher.rule("/links.html")).pins["torch"] == "2.4.1"


def test_a_wheel_that_suits_a_torch_is_taken_whatever_its_name_says(torches, publisher, lock):
    stable = extension("1.0", "at_stable", label="cu11torch2.3")
    publisher.page("/links.html", stable, extension("1.0", symbol("2.3"), label="torch2.5"))
    outcome = lock("ext", *publisher.rule("/links.html"))
    assert outcome.pins == {"ext": "1.0+cu11torch2.3", "torch": "2.5.0"}
    assert outcome.runs("import ext")


def test_a_cpu_build_is_not_taken_for_a_cuda_torch(cuda_torches, publisher, lock):
    cpu, cuda = extension("1.0+pt25cpu", symbol("2.5")), extension("1.0+pt24cu121", symbol("2.4"), 12)
    publisher.page("/links.html", cpu, cuda)
    assert lock("ext", *publisher.rule("/links.html")).pins == {"ext": "1.0+pt24cu121", "torch": "2.4.0"}


def test_the_page_of_another_minor_of_cuda_will_do(cuda_torches, publisher, lock):
    cuda_torches.add(torch("2.5.0", "124"))
    for series in ("2.4", "2.5"):
        publisher.page(f"/dist/cu121/torch{series}/index.html", extension("1.0", symbol(series), 12))
    assert lock("ext", *publisher.rule(MMCV)).pins["torch"] == lock("ext").pins["torch"] == "2.5.0"


def test_the_wheel_with_kernels_for_the_gpu_is_taken(index, publisher, lock):
    index.add(kernels.gpu_torch("2.5.0", "sm_80 sm_90"), source())

    def build(label, architectures):
        module = kernels.gpu_module(architectures, needs=["libtorch_cpu.so", "libcudart.so.12"])
        return package("ext", f"1.0+{label}", module, requires=["torch"], before="import torch")

    publisher.page("/links.html", build("cu124torch2.5", "sm_80"), build("cu121torch2.5", "sm_90"))
    options = *publisher.rule("/links.html"), "--torch-backend", "pypi", "-U"
    assert lock("ext", *options, "--gpu-arch", "sm_90").pins["ext"] == "1.0+cu121torch2.5"
    assert lock("ext", *options, "--gpu-arch", "sm_80").pins["ext"] == "1.0+cu124torch2.5"


def test_the_torch_backend_names_the_page(torches, publisher, servers, lock):
    pytorch = servers()
    pytorch.like_pytorch()
    pytorch.add(torch("2.4.0+cu118", "118"), folder="whl/cu118")
    publisher.page("/whl/torch-2.4.0+cu118.html", extension("1.0+pt24cu118", symbol("2.4"), 11))
    backend = "--torch-backend", "cu118", "--torch-index-url", f"{pytorch.root}/whl"
    assert lock("ext", *publisher.rule(PYG), *backend).pins == {"ext": "1.0+pt24cu118", "torch": "2.4.0+cu118"}
    assert publisher.pages_asked == ["/whl/torch-2.4.0+cu118.html"]


def test_a_page_of_500_wheels_costs_a_few_reads(torches, publisher, lock):
    wheels = [for_torch(series, f"1.{n}") for series in ("2.0", "2.1", "2.2", "2.3", "2.4") for n in range(100)]
    publisher.page("/links.html", *wheels)
    assert lock("ext", *publisher.rule("/links.html")).pins == {"ext": "1.99+torch2.4", "torch": "2.4.1"}
    assert (publisher.pages_asked, len(publisher.wheels_read) <= 3) == (["/links.html"], True)


def test_torch_is_the_newest_for_which_every_extension_has_a_wheel(torches, publisher, lock):
    torches.add(source(name="other"), source("2.0"))
    others = for_torch("2.3", name="other"), for_torch("2.4", name="other")
    publisher.page("/links.html", for_torch("2.3"), for_torch("2.5"), *others)
    outcome = lock("ext\nother", *publisher.rule("/links.html", "ext", "other"))
    assert outcome.pins == {"ext": "1.0+torch2.3", "other": "1.0+torch2.3", "torch": "2.3.0"}
    assert outcome.runs("import ext, other")


def test_a_prebuilt_wheel_may_require_another_project_of_the_pages(torches, publisher, lock):
    torches.add(sdist("other", "1.0"))
    wheels = [for_torch(series, requires=["torch", "other"]) for series in ("2.4", "2.5")]
    publisher.page("/links.html", *wheels)
    options = publisher.rule("/links.html", "ext", "other")
    assert lock("ext", *options).pins == {"ext": "1.0+torch2.5", "other": "1.0", "torch": "2.5.0"}
    publisher.page("/links.html", *wheels, for_torch("2.4", name="other"))
    assert lock("ext").pins == {"ext": "1.0+torch2.4", "other": "1.0+torch2.4", "torch": "2.4.1"}


def test_an_upgrade_of_torch_keeps_the_release_and_one_of_the_extension_keeps_torch(torches, publisher, lock):
    wheels = [for_torch(series, version) for series in ("2.3", "2.4") for version in ("1.0", "2.0")]
    publisher.page("/links.html", *wheels)
    lock("torch<2.4\next==1.0+torch2.3", *publisher.rule("/links.html"))
    assert lock("torch\next", "-P", "ext", "-n").out.count("torch==2.3.0 ") == 1
    assert lock("torch\next", "-P", "torch").pins == {"ext": "1.0+torch2.4", "torch": "2.4.1"}
    assert lock("torch\next", "-P", "ext").pins == {"ext": "2.0+torch2.4", "torch": "2.4.1"}


def test_auto_prefers_the_backend_that_has_a_wheel(index, publisher, servers, lock):
    index.add(sdist("ext", "1.0"))
    pytorch = servers()
    pytorch.like_pytorch()
    for version, cuda in (("2.4.0+cu118", (11, 8)), ("2.5.0+cu124", (12, 4))):
        pytorch.add(kernels.gpu_torch(version, "sm_80", cuda), folder=f"whl/{version.partition('+')[2]}")
    publisher.page("/whl/torch-2.4.0+cu118.html", extension("1.0+pt24cu118", "at_add", 11))
    auto = "--torch-backend", "auto", "--gpu-arch", "sm_80", "--torch-index-url", f"{pytorch.root}/whl"
    assert lock("torch\next", *publisher.rule(PYG), *auto).pins["torch"] == "2.4.0+cu118"


def test_an_extension_from_the_index_counts_too(pyg, torches, lock, refused):
    torches.add(extension("1.0", symbol("2.3"), name="text"), extension("1.0", symbol("2.5"), name="vision"))
    assert lock("ext\ntext", *pyg).pins["torch"] == "2.3.0"
    message = refused(1, "ext\nvision", *pyg)
    assert "vision" in message
    assert "torch 2.4 (CPU" in message


def test_a_provider_other_than_torch(cores, publisher, lock):
    publisher.page("/links.html", addon("1.0", "core_b"), addon("2.0", "core_absent"))
    assert lock("addon", *publisher.rule("/links.html", "addon")).pins == {"addon": "1.0", "core": "3.0"}
    assert not any("torch" in request.path for request in cores.log)


def test_where_no_wheel_fits_it_says_which_torch_and_python_have_one(pyg, torches, refused, lock):
    message = refused(1, "torch==2.5.0\next", *pyg)
    assert f"torch 2.4 (CPU; Python {PYTHON}) and torch 2.3 (CPU; Python {PYTHON})" in message
    torches.add(sdist("ext", "1.0"))
    assert "--no-binary ext" in message
    assert lock("torch==2.5.0\next", *pyg, "--no-binary", "ext").pins["ext"] == "1.0"


def test_with_build_the_sdist_is_compiled_where_no_wheel_fits(pyg, torches, lock):
    torches.add(sdist("ext", "1.0", files=buildable("ext")))
    assert lock("torch==2.4.0\next", *pyg, "--build").pins["ext"] == "1.0+pt24cpu"
    outcome = lock("torch==2.5.0\next", *pyg, "--build")
    assert "ext 1.0 is built here" in outcome.err
    assert "no prebuilt wheel of ext fits" in outcome.err


def test_wheels_for_other_pythons_alone_are_named(torches, publisher, refused):
    publisher.page("/links.html", *(for_torch("2.4", tag=f"cp3{n}-cp3{n}-linux_{MACHINE}") for n in (8, 10)))
    assert "torch 2.4 (Python 3.8, 3.10)" in refused(1, "ext", *publisher.rule("/links.html"))


def test_absent_pages_leave_the_sdist_and_an_unreachable_host_is_an_error(torches, publisher, lock, refused):
    torches.add(sdist("ext", "1.0"))
    options = publisher.rule(PYG)
    outcome = lock("ext", *options, "-q")
    assert outcome.pins == {"ext": "1.0"}
    assert "no page has a wheel of ext" in outcome.err
    assert "no page has a wheel of ext" in refused(1, "ext>=3", *options)
    publisher.server.intercept = lambda handler: handler.reply(403, headers={"X-RateLimit-Remaining": "0"})
    assert "its limit on requests is reached" in refused(3, "ext", *options)
    publisher.server.intercept = lambda handler: handler.reply(502)
    message = refused(3, "ext", *options, "--retries", "0")
    assert publisher.server.root in message
    assert "--no-prebuilt" in message


def test_the_cut_off_and_a_yank_hold_for_the_pages(index, publisher, servers, lock):
    old, new = "2020-01-01T00:00:00Z", "2024-01-01T00:00:00Z"
    index.add(torch("2.4.0", upload_time=old), torch("2.5.0", upload_time=old), source("3.0", upload_time=new))
    index.add(source(upload_time=old), source("2.0", upload_time=old, yanked="broken"))
    wheels = [for_torch("2.5", upload_time=new), for_torch("2.4")]
    publisher.like_github(
        servers(), {"v1.0": wheels, "v2.0": [for_torch("2.5", "2.0")], "v3.0": [for_torch("2.5", "3.0")]}
    )
    outcome = lock("ext", *publisher.rule("/releases"), "--exclude-newer", "2022-01-01")
    assert outcome.pins == {"ext": "1.0+torch2.4", "torch": "2.4.0"}


def test_nothing_is_asked_without_the_flag_or_for_other_projects(pyg, torches, publisher, lock):
    torches.add(sdist("ext", "1.0"))
    assert lock("ext", "--rules", "rules.toml").pins == {"ext": "1.0"}
    assert (lock("torch", *pyg).pins, publisher.server.log) == ({"torch": "2.5.0"}, [])


def test_a_project_from_a_private_index_is_not_looked_for(pyg, publisher, servers, lock):
    private = servers()
    private.add(sdist("ext", "1.5"))
    outcome = lock("ext", *pyg, "--extra-index-url", private.url)
    assert (outcome.pins, publisher.server.log) == ({"ext": "1.5"}, [])
    assert f"no publisher was asked for ext, since {private.url}" in outcome.err


def test_a_shipped_rule_holds_only_on_a_mirror_of_the_public_project(
    pyg, shipped, torches, publisher, lock, monkeypatch
):
    shipped.write_text(Path("rules.toml").read_text())
    torches.add(public := sdist("ext", "1.0"))
    assert (lock("ext", "--prebuilt").pins, publisher.server.log) == ({"ext": "1.0"}, [])
    monkeypatch.setitem(publishers.PUBLIC_FILES, "ext", public.sha256)
    assert lock("ext", "--prebuilt").pins["ext"] == "1.0+pt24cpu"
    torches.add(sdist("ext", "1.0+ours"))
    assert lock("ext", "--prebuilt").pins["ext"] == "1.0+ours"


def test_a_project_that_is_tied_to_an_index_or_a_url_is_not_looked_for(pyg, publisher, servers, lock, abisolve):
    private = servers()
    private.add(ours := wheel("ext", "0.1"))
    assert lock(f"ext @ {private.file_url(ours)}", *pyg).pins == {"ext": "0.1"}
    index = f'[[tool.uv.index]]\nname = "ours"\nurl = "{private.url}"\nexplicit = true\n'
    project = '[project]\nname = "app"\nversion = "1"\ndependencies = ["ext"]\n'
    Path("pyproject.toml").write_text(f'{project}{index}[tool.uv.sources]\next = {{ index = "ours" }}\n')
    assert (abisolve("lock", "pyproject.toml", *pyg).pins, publisher.server.log) == ({"ext": "0.1"}, [])


def test_the_login_of_an_index_goes_to_no_publisher(torches, publisher, servers, lock):
    Path("netrc").write_text("default login me password secret\n")
    publisher.like_github(storage := servers(), {"v1.0": [for_torch("2.5")]})
    index = "--index-url", torches.url.replace("//", "//me:secret@")
    outcome = lock("ext", *publisher.rule("/releases/tags/v{version}"), *index)
    assert (outcome.pins["ext"], "secret" in outcome.text) == ("1.0+torch2.5", False)
    assert storage.log
    assert not any("Authorization" in request.headers for request in publisher.server.log + storage.log)


@pytest.mark.parametrize("output", ["requirements.txt", "pylock.toml"])
def test_several_targets_agree_and_install(index, publisher, lock, abisolve, output):
    other = "cp39-cp39-manylinux_2_17_" + MACHINE
    wheels = {}
    for series in ("2.4", "2.5"):
        library = {"torch/lib/libtorch_cpu.so": kernels.library("libtorch_cpu.so", symbol(series))}
        index.add(torch(f"{series}.0"), wheel("torch", f"{series}.0", library, tag=other))
        wheels[series] = [for_torch(series)]
    wheels["2.4"].append(wheel("ext", "1.0", requires=["torch"], tag=other, renamed="1.0+torch2.4"))
    for series, dists in wheels.items():
        publisher.page(f"/dist/cpu/torch{series}/index.html", *dists)
    outcome = lock("ext", *publisher.rule(MMCV), "--python-versions", f"3.9,{PYTHON}", "-o", output)
    assert outcome.code == 0, outcome.err
    text = Path(output).read_text()
    assert "torch-2.5" not in text
    assert "torch==2.5" not in text
    for installer in ("pip", "uv"):
        assert real.python("import ext", real.install(installer, output, Path(installer).absolute())) is None
    assert (lock("ext", "-o", output).code, Path(output).read_text()) == (0, text)
    assert abisolve("check", output).code == 0


def test_install_takes_the_wheel_for_the_installed_torch(mmcv, publisher, install):
    environment = Environment("venv", torch("2.3.0"))
    outcome = install(environment, "ext", *publisher.rule(MMCV))
    assert outcome.code == 0, outcome.err
    assert (environment.versions["torch"], environment.error("import ext.ops")) == ("2.3.0", None)


def test_install_mends_a_build_for_another_torch(mmcv, publisher, install):
    environment = Environment("venv", torch("2.4.1"), mmcv["2.3"])
    outcome = install(environment, "ext", *publisher.rule(MMCV))
    assert outcome.code == 0, outcome.err
    assert (environment.versions["torch"], environment.error("import ext.ops")) == ("2.4.1", None)


def test_install_takes_a_prebuilt_wheel_along_when_torch_is_upgraded(mmcv, publisher, install):
    environment = Environment("venv", torch("2.3.0"), mmcv["2.3"])
    outcome = install(environment, "torch>=2.4", *publisher.rule(MMCV))
    assert outcome.code == 0, outcome.err
    assert (environment.versions["torch"], environment.error("import ext.ops")) == ("2.4.1", None)


def test_install_moves_torch_to_where_there_is_a_wheel(pyg, install):
    environment = Environment("venv", torch("2.5.0"))
    outcome = install(environment, "ext", *pyg)
    assert outcome.code == 0, outcome.err
    assert (environment.versions["torch"], environment.error("import ext")) == ("2.4.1", None)


def test_the_pip_side_of_an_environment_file(torches, publisher, abisolve, monkeypatch, tmp_path):
    pytest.importorskip("rattler")
    channels.isolate(monkeypatch, tmp_path, torches)
    channels.Channel(torches)
    publisher.page("/links.html", for_torch("2.4"))
    Path("environment.yml").write_text('{"channels": ["main"], "dependencies": ["python", {"pip": ["ext"]}]}')
    for options in (publisher.rule("/links.html"), ()):
        outcome = abisolve("lock", "--json", *options)
        assert outcome.code == 0, outcome.err
        found = {row["name"]: row["version"] for row in outcome.json["packages"]}
        assert (found["ext"], found["torch"]) == ("1.0+torch2.4", "2.4.1")


def test_the_settings_file_and_the_api(pyg, lock):
    Path("pyproject.toml").write_text('[tool.abisolve]\nprebuilt = true\nrules = ["rules.toml"]\n')
    assert lock("ext").pins["ext"] == "1.0+pt24cpu"
    result = api.lock(api.LockRequest(requirements=["ext"], settings=api.Settings(prebuilt=True, rules=["rules.toml"])))
    assert {package.name: package.version for package in result.packages} == {"ext": "1.0+pt24cpu", "torch": "2.4.1"}
