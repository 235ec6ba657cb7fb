"""`fix` on a requirements file or an environment.yml that no manager locks."""

import hashlib
from pathlib import Path

import pytest

from abisolve.files.inputs.environment_yml import read_environment_file
from abisolve.managers.discovery import find_manager
from abisolve.model.bounds import Bound
from kit import real
from kit.channels import Channel, isolate, project, split_core
from kit.managers import VERSION, bounds, judged
from kit.native import module
from kit.wheels import addon, buildable, core, tree, wheel

REQUIREMENTS = Path("requirements.txt")
ENVIRONMENT = Path("environment.yml")


@pytest.fixture
def fix(cores, abisolve):
    cores.add(addon("1.0", "core_b"), addon("2.0", "core_c"), wheel("lint"))
    return lambda *options: abisolve("fix", "--json", *options)


@pytest.fixture
def channel(cores, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path / "home", cores)
    channel = Channel(cores)
    channel.add(*split_core("3.0", "core_b"), *split_core("4.0", "core_c"))
    for version, uses in (("1.0", "core_b"), ("2.0", "core_c")):
        ext = module(uses=uses, needs=["libcore.so"], rpath="$ORIGIN/../../..")
        channel.add(project("addon", version, ext, depends=["pycore"]))
    return channel


def sha256(dist):
    return hashlib.sha256(dist.data).hexdigest()


def imports(code, index):
    """Whether the requirements file installs, and this code then runs."""
    return real.python(code, real.install("uv", REQUIREMENTS, Path("site").absolute(), "-i", index.url)) is None


@pytest.mark.parametrize(
    ("encoding", "newline", "ending"), [("utf-8", "\n", ""), ("utf-16", "\r\n", "\r\n"), ("latin-1", "\n", " \\\n")]
)
def test_a_bound_comes_and_goes_and_every_other_byte_stays(fix, encoding, newline, ending):
    def save(version):
        lines = ["# café", "-r more.txt", f"  addon=={version}  # old", "", "core ; os_name != 'java'"]
        return (newline.join(lines) + ending).encode(encoding)

    tree(".", {"more.txt": "lint\n", "pyproject.toml": "[tool.uv.pip]\n"})
    REQUIREMENTS.write_bytes(save("1.0"))
    assert bounds(fix("--check"), 1) == bounds(fix("--dry-run")) == {"core<4": "added"}
    assert REQUIREMENTS.read_bytes() == save("1.0")
    assert judged(fix()) == {"addon": "1.0", "core": "3.0"}
    text = REQUIREMENTS.read_bytes().decode(encoding)
    assert f"{newline}core<4  # abisolve(py3." in text
    assert bounds(fix("--check")) == {"core<4": "kept"}
    REQUIREMENTS.write_bytes(text.replace("addon==1.0", "addon==2.0").encode(encoding))
    assert (bounds(fix()), REQUIREMENTS.read_bytes()) == ({"core<4": "removed"}, save("2.0"))


def test_the_users_own_pins_never_move_and_a_bound_gives_way_to_them(fix):
    REQUIREMENTS.write_text(text := "core==4.0\naddon==1.0\n")
    outcome = fix()
    assert (outcome.code, "requirements.txt is as it was" in outcome.err, REQUIREMENTS.read_text()) == (1, True, text)
    REQUIREMENTS.write_text("addon==1.0\n")
    fix()
    REQUIREMENTS.write_text(REQUIREMENTS.read_text().replace("addon==1.0", "addon\ncore>=4"))
    assert bounds(fix("--check"), 1) == bounds(fix()) == {"core<4": "removed"}


def test_a_bound_does_not_bring_a_package_to_other_systems(fix):
    REQUIREMENTS.write_text("addon==1.0 ; sys_platform == 'linux'\n")
    assert bounds(fix()) == {'core<4 ; sys_platform == "linux"': "added"}


def test_a_freeze_goes_back_where_it_must_and_nowhere_else(fix, cores):
    cores.add(wheel("lint", "2.0"), wheel("helper"), core("3.5", "core_b", requires=["helper"]))
    REQUIREMENTS.write_text("addon==1.0\ncore==4.0\nlint==1.0\n")
    assert "moved: core 4.0 -> 3.5" in fix().json["changes"]
    assert REQUIREMENTS.read_text().startswith("addon==1.0\ncore==3.5\nhelper==1.0\nlint==1.0\ncore<4  # abi")
    assert (bounds(fix("--check")), imports("import addon", cores)) == ({"core<4": "kept"}, True)


@pytest.mark.parametrize(
    "text",
    [
        "addon==1.0\ncore==4.0  # 3.0 is unsafe\n",
        "# install via pip\ncore==4.0\naddon==1.0\n",
        "#    pip-compile\naddon==1.0\ncore==4.0  # 3.0 is unsafe\n",
    ],
)
def test_a_pin_that_a_person_has_written_or_explained_stays(fix, text):
    REQUIREMENTS.write_text(text)
    outcome = fix()
    assert (outcome.code, "write core==3.0 at" in outcome.err, REQUIREMENTS.read_text()) == (1, True, text)


def test_a_pin_that_stands_twice_moves_twice(fix):
    REQUIREMENTS.write_text("addon==1.0\nCORE == 4.0  # via addon\ncore==4.0\n")
    assert bounds(fix()) == {"core<4": "added"}
    assert REQUIREMENTS.read_text().startswith("addon==1.0\nCORE == 3.0  # via addon\ncore==3.0\n")


@pytest.mark.parametrize("other", ["", "addon==2.0 ; python_version < '3.9'", "core>=4 ; os_name == 'nt'"])
def test_a_bound_is_kept_from_targets_that_have_other_lines_and_they_leave_it_alone(fix, other):
    first = "addon==1.0 ; os_name != 'nt'" if "nt" in other else "addon==1.0 ; python_version >= '3.9'"
    REQUIREMENTS.write_text(f"lint\n{first}\n{other}\n")
    [bound] = bounds(fix())
    assert bound.startswith('core<4 ; python_version == "3.')
    if not other:
        assert bounds(fix("--python-version=3.8")) == {bound: "kept"}


def test_a_bound_is_only_for_the_target_whose_release_needs_it(fix, cores):
    cores.add(
        wheel("app", "1.0", requires=["addon==1.0"]), wheel("app", "2.0", requires=["core>=4"], tag="cp38-none-any")
    )
    REQUIREMENTS.write_text("app\n")
    targets = f"--python-versions=3.8,{VERSION}"
    cores.add(wheel("core", "4.0", tag="cp38-none-any"))
    [bound] = bounds(fix(targets))
    assert (" ; python_version" in bound, bounds(fix("--check", targets))) == (True, {bound: "kept"})


def test_a_provider_that_is_too_old_for_a_freeze_is_upgraded(fix):
    REQUIREMENTS.write_text("addon==2.0\ncore==3.0\n")
    assert (bounds(fix()), REQUIREMENTS.read_text()) == ({}, "addon==2.0\ncore==4.0\n")


@pytest.mark.parametrize("has_input", [True, False])
def test_a_compiled_file_keeps_its_form(fix, cores, has_input):
    def entry(dist, via):
        return f"{dist.name}=={dist.version} \\\n    --hash=sha256:{sha256(dist)}\n    # via {via}\n"

    old, new = core("5.0", "core_c", requires=["lint"]), core("3.5", "core_b")
    cores.add(old, new)
    start = "#\n#    pip-compile --generate-hashes base.in\n#\n" + entry(addon("1.0", "core_b"), "-r base.in")
    REQUIREMENTS.write_text(start + entry(old, "addon") + (lint := entry(wheel("lint"), "core")))
    tree(".", {"base.in": "addon==1.0\n"} if has_input else {})
    assert (bounds(fix()), bounds(fix("--check"))) == ({"core<4": "added"}, {"core<4": "kept"})
    if has_input:
        assert Path("base.in").read_text().startswith("addon==1.0\ncore<4  # abisolve(")
        assert REQUIREMENTS.read_text() == start + entry(new, "addon")
    else:
        assert REQUIREMENTS.read_text().startswith(start + entry(new, "addon") + lint + "# core<4  # abisolve(")
    assert imports("import addon", cores)


def test_a_folder_is_built_once_and_one_that_a_compiled_file_lacks_is_told(fix, abisolve):
    tree("lib", buildable("lib", ["addon==1.0"]))
    tree(".", {"requirements.txt": "lint==1.0\n", "requirements.in": "lint\n-e ./lib\n"})
    assert "requirements.txt is out of date" in fix().json["summary"]
    REQUIREMENTS.write_text("-e ./lib\n")
    outcome = abisolve("fix")
    assert ("added core<4" in outcome.out, outcome.err.count("this runs its code")) == (True, 1)


def test_abisolves_own_lock_is_mended_through_its_input(fix, lock, abisolve):
    lock("addon==1.0", "--no-abi")
    assert bounds(fix("requirements.in")) == {"core<4": "added"}
    assert abisolve("check", REQUIREMENTS).code == 0
    assert abisolve("lock").pins == {"addon": "1.0", "core": "3.0"}


def test_a_bound_is_refused_where_hashes_would_make_pip_refuse_it(fix, cores):
    REQUIREMENTS.write_text(text := f"addon<2 --hash=sha256:{sha256(addon('1.0', 'core_b'))}\n")
    outcome = fix()
    assert (outcome.code, "this line has a hash" in outcome.err, REQUIREMENTS.read_text()) == (2, True, text)


@pytest.mark.parametrize(
    "dependencies",
    [
        "\n- python\n- addon=1.0  # old\n\nvariables: {}",
        " [python,\r\n    addon=1.0]\r\n",
        "\n    -   pycore\n    -   pip:\n          - addon==1.0\n",
    ],
)
def test_a_bound_on_a_conda_package_comes_and_goes(fix, channel, dependencies):
    ENVIRONMENT.write_bytes(saved := f"channels: [main]\ndependencies:{dependencies}".encode())
    assert (bounds(fix()), bounds(fix("--check"))) == ({"libcore<4": "added"}, {"libcore<4": "kept"})
    ENVIRONMENT.write_bytes(ENVIRONMENT.read_bytes().replace(b"=1.0", b"=2.0"))
    assert (bounds(fix()), ENVIRONMENT.read_bytes()) == ({"libcore<4": "removed"}, saved.replace(b"=1.0", b"=2.0"))


def test_the_summary_says_that_the_python_code_of_conda_packages_was_not_read(fix, channel):
    ENVIRONMENT.write_text("channels: [main]\ndependencies: [addon=2.0]\n")
    assert "conda packages was not read; `abisolve fix --verify` imports" in fix().json["summary"]


def test_pip_is_kept_from_overwriting_a_conda_package(fix, channel, cores):
    cores.add(wheel("app", "1.0", requires=["core"]), wheel("app", "2.0", requires=["core>=4"]))
    ENVIRONMENT.write_text("channels: [main]\ndependencies:\n  - pycore=3.0\n  - pip: [addon==1.0, app]\n")
    assert (bounds(fix()), judged(fix("--check"))["core"]) == ({"core<4": "added"}, "3.0")


@pytest.mark.parametrize("dependencies", ["\n  - python\n", " [python]", "\n- python\n- pip:\n", " [{pip: [lint]}]\n"])
def test_a_pip_section_is_made_for_a_bound_and_goes_with_it(dependencies):
    ENVIRONMENT.write_text(text := f"dependencies:{dependencies}")
    manager = find_manager(Path())
    added = [Bound(name, ">=1,<2", reason="why: [it] # is", target="linux-64") for name in ("one", "two")]
    manager.rewrite((), added, None)
    assert {"one>=1,<2", "two>=1,<2"} <= {line for _, line in read_environment_file(ENVIRONMENT, "linux-64").pip}
    manager.rewrite(manager.bounds(), (), None)
    assert ENVIRONMENT.read_text() == text
