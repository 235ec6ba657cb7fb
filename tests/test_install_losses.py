"""What `install` must not lose or overlook: missing files, other owners' files, and packages that work now."""

import dataclasses
import hashlib
import json
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from abisolve.util import zstd
from kit import real
from kit.environments import Environment
from kit.native import SUFFIX, library, module
from kit.wheels import addon, buildable, core, package, sdist, tree, wheel

BOTH = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.mark.parametrize("path", ["core/lib/libcore.so", f"core/_ext{SUFFIX}", "core/__init__.py"])
def test_a_missing_file_is_a_fault_and_install_brings_it_back(cores, install, abisolve, path):
    cores.add(addon("1.0", "core_a"), wheel("plain"))
    environment = Environment("env", core("2.0", "core_a core_b"), addon("1.0", "core_a"))
    (environment.site / path).unlink()
    checked = abisolve("check", "--python", environment.folder, "--json")
    assert (checked.code, checked.json["system_requirements"]) == (1, [])
    assert f"{path} was installed with it, and is missing" in checked.json["explanation"]
    assert "--force-reinstall" in checked.json["repair"]
    assert f"broken before, and left so: core 2.0: {path}" in install(environment, "plain").out
    outcome = install(environment, "addon")
    assert outcome.out.startswith(f"replace core 2.0 with 2.0: {path} was installed with it"), outcome.out
    assert (environment.versions["core"], environment.error("import addon")) == ("2.0", None)
    assert abisolve("check", "--python", environment.folder).code == 0


def test_a_build_that_no_index_has_and_that_lost_a_file_is_not_passed(index, install):
    environment = Environment("env", core("1.0", "core_a"))
    (environment.site / "core/lib/libcore.so").unlink()
    outcome = install(environment, "core")
    assert (outcome.code, "core/lib/libcore.so was installed with it, and is missing" in outcome.err) == (1, True)


def test_an_image_that_was_made_smaller_is_still_sound(abisolve):
    spare = ["slim/tests/test_it.py", "slim/include/slim.h", "slim/lib/libslim.a", "slim/__init__.pyi", "slim/a.py"]
    spare += ["bin/slim", "scripts-3.10/slim", "slim/__pycache__"]  # virtualenv lists that folder
    environment = Environment("env", package("slim", files=dict.fromkeys([*spare, "slim/table.csv"], "")))
    (environment.site / "slim/a.pyc").touch()
    for path in spare:
        (environment.site / path).unlink()
    assert abisolve("check", "--python", environment.folder, "--strict").code == 0
    (environment.site / "slim/table.csv").unlink()
    assert abisolve("check", "--python", environment.folder).code == 1
    assert abisolve("check", "--python", environment.folder, "--allow-unlinked", "slim:*.csv").code == 0


def test_a_conda_library_that_is_gone_counts_only_if_something_loads_it(abisolve):
    environment = Environment("env", package("app", ext=module(needs=["libused.so.1"], rpath="$ORIGIN/../../..")))
    (environment.folder / "lib/libused.so.1").write_bytes(library("libused.so.1"))
    record = {"name": "libs", "version": "1.0", "files": ["lib/libused.so.1", "lib/libspare.so.1"], "depends": []}
    tree(environment.folder, {"conda-meta/libs-1.0-0.json": json.dumps(record)})
    assert abisolve("check", "--python", environment.folder).code == 0
    (environment.folder / "lib/libused.so.1").unlink()
    outcome = abisolve("check", "--python", environment.folder)
    assert (outcome.code, "libused.so.1 was installed with it" in outcome.out + outcome.err) == (1, True)


def vision(name, text, version="1.0"):
    return wheel(name, version, {"cv2/__init__.py": f"maker = {text!r}\n", f"cv2/{name}.txt": ""})


def vendors(environment):
    real.unpack([vision("opencv", "vendor")], environment.site)
    return "opencv"


def condas(environment):
    tree(environment.site, {"cv2/__init__.py": "maker = 'vendor'\n"})
    paths = [str((environment.site / "cv2/__init__.py").relative_to(environment.folder))]
    record = {"name": "py-opencv", "version": "1.0", "files": paths, "depends": []}
    tree(environment.folder, {"conda-meta/py-opencv-1.0-0.json": json.dumps(record)})
    return "py-opencv"


def with_no_record(environment):
    tree(environment.site, {"cv2/__init__.py": "maker = 'vendor'\n"})
    return "cv2"


def single_module(environment):
    real.unpack([wheel("opencv", files={"cv2.py": "maker = 'vendor'"})], environment.site)
    return "opencv"


def editable(environment):
    source = tree("source", {"cv2/__init__.py": "maker = 'vendor'"}).absolute()
    record = json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    real.unpack(
        [wheel("mine", files={"mine.pth": str(source), "mine-1.0.dist-info/direct_url.json": record})], environment.site
    )
    return "mine"


@pytest.mark.parametrize("add_build", [vendors, condas, with_no_record, single_module, editable])
def test_files_that_no_index_could_give_back_are_not_overwritten_unasked(index, install, refused, add_build):
    index.add(vision("headless", "public"))
    environment = Environment("env")
    name = add_build(environment)
    for words in (["-n"], []):
        outcome = install(environment, "headless", *words)
        assert (outcome.code, "with those of headless 1.0: cv2" in outcome.err) == (1, True)
        assert outcome.err.endswith(f"add --allow-replace {name}\n")
    assert "headless 1.0: cv2" in refused(1, "headless", "--keep-installed", "--python", environment.folder)
    outcome = install(environment, "headless", "--allow-replace", name)
    assert outcome.out.startswith("overwrite 1 file of "), outcome.out
    assert ("none replaced" in outcome.out, "left out" in outcome.out) == (False, False)
    assert environment.error("import cv2; assert cv2.maker == 'public'") is None


def test_nor_by_what_an_sdist_builds(index, install):
    built, files = vision("headless", "public"), buildable("headless")
    files["backend.py"] += (
        f"def build_wheel(folder, *_, **__):\n    open(folder + '/{built.filename}', 'wb').write({built.data!r})\n"
        f"    return {built.filename!r}\n"
    )
    index.add(sdist("headless", files=files | {"PKG-INFO": built.metadata}))
    environment = Environment("env", vision("opencv", "vendor"))
    assert install(environment, "headless").err.endswith("add --allow-replace opencv\n")


def test_variants_of_an_index_may_overwrite_each_other_and_the_plan_says_so(index, install):
    index.add(vision("full", "full"), vision("headless", "one"), vision("headless", "two", "2.0"))
    environment = Environment("env", vision("full", "full"))
    assert install(environment, "headless==1.0").out.startswith("overwrite 1 file of full 1.0 with those of headless")
    assert install(environment, "headless==2.0").code == 0


def test_a_namespace_and_stray_tests_are_no_collision(index, install):
    def member(name, declaration):
        return wheel(name, files={"space/__init__.py": declaration, f"space/{name}.py": "", "tests/a.py": name})

    index.add(member("public", "# a namespace\n"))
    declaration = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
    assert "none replaced" in install(Environment("env", member("private", declaration)), "public").out


def mine(code, version="1.0"):
    return wheel("tool", version, {"tool/__init__.py": code})


def source_of(code):
    return sdist("tool", files={"PKG-INFO": mine(code).metadata, "src/tool/__init__.py": code})


@pytest.mark.parametrize("form", [mine, source_of])
@pytest.mark.parametrize(("public", "code"), [("x = 1", 0), ("x = 2", 1)])
def test_a_pure_package_is_the_indexs_only_if_its_code_is(index, install, form, public, code):
    index.add(form(public), mine("", "2.0"))
    environment = Environment("env", mine("x = 1"))
    outcome = install(environment, "-U", "tool>1")
    assert (outcome.code, "add --allow-replace tool" in outcome.err) == (code, bool(code))


def test_the_patched_setuptools_of_a_new_environment_may_go(index, install):
    index.add(wheel("setuptools"), wheel("setuptools", "2.0"))
    environment = Environment("env", wheel("setuptools", files={"setuptools/__init__.py": "patched = True"}))
    assert (install(environment, "-U", "setuptools").code, environment.versions) == (0, {"setuptools": "2.0"})


def needing(name, version, soname=None, **more):
    return package(name, version, module(needs=[soname] if soname else []), **more)


def test_an_upgrade_stops_short_of_a_release_that_needs_an_absent_library(index, install):
    index.add(needing("app", "1.0"), needing("app", "2.0"), needing("app", "3.0", "libabsent.so.1"))
    environment = Environment("env", needing("app", "1.0"))
    refused = install(environment, "app==3.0")
    assert (refused.code, "libabsent.so.1, which this machine lacks" in refused.err) == (1, True), refused.err
    assert "replace app 1.0 with 3.0" in install(environment, "app==3.0", "--allow-unlinked=app", "-n").out
    assert install(environment, "-U", "app").code == 0
    assert (environment.versions, environment.error("import app")) == ({"app": "2.0"}, None)
    assert "libabsent.so.1" in install(environment, "-U", "app").out


def test_nor_may_it_bring_a_dependency_that_needs_one(index, install):
    newer = package("app", "2.0", before="import helper", requires=["helper"])
    index.add(package("app"), newer, needing("helper", "1.0", "libabsent.so.1"))
    environment = Environment("env", package("app"))
    assert install(environment, "-U", "app").code == 0
    assert (environment.versions, environment.error("import app")) == ({"app": "1.0"}, None)


@pytest.mark.parametrize(("needs", "version"), [([], "2.0"), (["libkit.so"], "1.0")])
def test_a_wheel_of_libraries_holds_it_back_only_through_one_that_it_loads(index, install, needs, version):
    kit = wheel("kit", files={"kit/libkit.so": library("libkit.so", needs=["libabsent.so.1"])})
    newer = package("app", "2.0", module(needs=needs, rpath="$ORIGIN/../kit"), requires=["kit"])
    index.add(needing("app", "1.0"), newer, kit)
    environment = Environment("env", needing("app", "1.0"))
    assert install(environment, "-U", "app").code == 0
    assert (environment.versions["app"], environment.error("import app")) == (version, None)


def test_a_package_that_has_nothing_to_lose_may_wait_for_a_library(index, install):
    index.add(*(needing("app", version, "libabsent.so.1") for version in ("1.0", "2.0")))
    environment = Environment("env")
    assert "libabsent.so.1" in install(environment, "app==1.0").out
    assert install(environment, "-U", "app").code == 0
    assert environment.versions == {"app": "2.0"}


@BOTH
@pytest.mark.parametrize("heir", ["a-heir", "z-heir"])
def test_files_that_move_to_a_new_distribution_are_there_afterwards(index, install, installer, heir):
    old = wheel("lib", "1.0", {"lib/__init__.py": "version = 1", "lib/old/__init__.py": ""})
    index.add(old, wheel("lib", "2.0", {}, [heir]), wheel(heir, "2.0", {"lib/__init__.py": "version = 2"}))
    environment = Environment("env", old, installer=installer)
    assert install(environment, "-U", "lib").code == 0
    assert environment.error("import lib; assert lib.version == 2") is None
    assert not (environment.site / "lib/old").exists()


def test_a_file_that_another_distribution_has_too_stays(index, install):
    old, other = (wheel(name, "1.0", {"shared/__init__.py": "x = 1"}) for name in ("lib", "other"))
    index.add(old, other, wheel("lib", "2.0"))
    environment = Environment("env", old, other)
    assert install(environment, "-U", "lib").code == 0
    assert environment.error("from shared import x") is None


@BOTH
def test_scripts_and_data_go_where_the_installer_would_put_them(index, install, installer):
    def tool(version):
        points = f"[console_scripts]\ntool{version[0]} = tool:main\n"
        files = {"tool.py": f"def main(): print({version})", f"tool-{version}.dist-info/entry_points.txt": points}
        return wheel("tool", version, files | {f"tool-{version}.data/data/share/tool{version[0]}/a.txt": ""})

    index.add(tool("1.0"), tool("2.0"))
    environment = Environment("env", installer=installer)
    assert [install(environment, f"tool=={version}").code for version in ("1.0", "2.0")] == [0, 0]
    assert subprocess.run([environment.folder / "bin/tool2"], capture_output=True, text=True).stdout == "2.0\n"
    assert [path.name for path in environment.folder.glob("[bs]*/tool*")] == ["tool2", "tool2"]
    subprocess.run([sys.executable, "-m", "pip", "--python", environment.python, "uninstall", "-qy", "tool"])
    assert not list(environment.folder.glob("bin/tool*"))


def wrong_index(abisolve, server, claimed, published):
    """A symbol index that gives one wheel's facts under another's hash."""
    server.add(claimed)
    done = abisolve("crawl", "addon", "-o", "facts", "-i", server.url, "--cache-dir", "another cache")
    assert done.code == 0, done.err
    manifest = json.loads(Path("facts/index.json").read_text())
    row = manifest["projects"]["addon"]
    text = zstd.decompress(Path(f"facts/shards/{row['shard']}.bin").read_bytes())
    packed = zstd.compress(text.replace(claimed.sha256.encode(), published.sha256.encode()), 3)
    row["shard"] = hashlib.sha256(packed).hexdigest()
    Path(f"facts/shards/{row['shard']}.bin").write_bytes(packed)
    Path("facts/index.json").write_text(json.dumps(manifest))
    return "--symbol-index", "facts"


def test_a_wrong_symbol_index_gets_no_broken_install_through(index, install, abisolve, servers):
    published = addon("2.0", "core_c")
    options = wrong_index(abisolve, servers(), addon("2.0", "core_a"), published)
    index.add(core("1.0", "core_a"), addon("1.0", "core_a"), published)
    index.side_files = True  # so that no wheel is opened for its metadata
    environment = Environment("env", core("1.0", "core_a"))
    assert install(environment, "addon", *options, "-n").out.startswith("add addon 2.0")
    outcome = install(environment, "addon", *options)
    assert (environment.versions["addon"], environment.error("import addon")) == ("1.0", None)
    assert "not as a symbol index says" in outcome.out


def test_a_folder_that_compiles_is_judged_too(index, install):
    built, files = addon("1.0", "core_c"), buildable("addon")
    files["backend.py"] += (
        f"def build_wheel(folder, *_, **__):\n    open(folder + '/{built.filename}', 'wb').write({built.data!r})\n"
        f"    return {built.filename!r}\n"
    )
    outcome = install(Environment("env", core("1.0", "core_a")), tree("project", files).absolute())
    assert (outcome.code, "core_c" in outcome.err) == (1, True), outcome.err


def test_a_requirement_that_the_index_left_out_stops_the_install(index, install):
    index.add(dataclasses.replace(wheel("app", requires=["base"]), metadata=wheel("app").metadata))
    outcome = install(Environment("env"), "app")
    assert (outcome.code, "requires base" in outcome.err) == (1, True), outcome.err


def test_and_so_is_an_editable(index, install):
    source = real.unpack([addon("1.0", "core_c")], Path("project").absolute())
    built, files = wheel("addon", files={"addon.pth": str(source)}, requires=["core"]), buildable("addon", ["core"])
    files["backend.py"] += (
        f"def build_editable(folder, *_, **__):\n    open(folder + '/{built.filename}', 'wb').write({built.data!r})\n"
        f"    return {built.filename!r}\n"
    )
    outcome = install(Environment("env", core("1.0", "core_a")), "-e", tree(source, files))
    assert (outcome.code, "core_c" in outcome.err) == (1, True), outcome.err


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("app/docs/__init__.py", "from app.docs import describe"),
        ("app/tests/helpers.py", "from .tests import (\n    helpers,\n)"),
        ("app/__init__.pyi", "import lazy_loader; lazy_loader.attach_stub(__name__, __file__)"),
    ],
)
def test_a_file_that_looks_spare_counts_if_the_code_takes_it_in(abisolve, path, code):
    environment = Environment("env", package("app", files={path: ""}, before=code))
    (environment.site / path).unlink()
    assert abisolve("check", "--python", environment.folder).code == 1


def test_a_pin_with_wheels_for_other_pythons_is_compiled_only_if_asked(index, install):
    source = sdist("array", "1.0", files=buildable("array", version="1.0") | {"ext.c": ""})
    index.add(
        source, wheel("array", "1.0", tag=f"cp38-cp38-manylinux_2_17_{platform.machine()}"), wheel("array", "2.0")
    )
    outcome = install(environment := Environment("env"), "array==1.0")
    assert (outcome.code, "it has wheels for 3.8" in outcome.err, "auto" in outcome.err) == (1, True, False)
    assert install(environment, "array==1.0", "--no-binary", "array").code == 0
    assert install(environment, "array==1.0").code == 0


def test_a_namespace_does_without_its_init(abisolve):
    environment = Environment("env", wheel("space-part", files={"space/__init__.py": "", "space/part.py": ""}))
    (environment.site / "space/__init__.py").unlink()
    assert abisolve("check", "--python", environment.folder).code == 0


def test_a_program_that_no_record_lists_is_kept_and_an_old_script_is_not(index, install):
    index.add(wheel("maker", files={"maker-1.0.data/scripts/maker": "#!python\n"}))
    environment = Environment("env")
    (environment.folder / "bin/maker").write_bytes(b"\x7fELF")
    assert install(environment, "maker").err.endswith("add --allow-replace maker\n")
    (environment.folder / "bin/maker").write_text("#!/usr/bin/python3\n")
    assert install(environment, "maker").code == 0


@pytest.mark.parametrize("name", ["a-tool", "tool", "z-tool"])
def test_what_a_package_vendors_is_not_taken_for_installed(index, install, name):
    vendored = {"tool/_vendor/lib/__init__.py": "x = 2", "tool/_vendor/lib-1.0.dist-info/RECORD": "lib/__init__.py,,"}
    index.add(wheel(name, files=vendored | {"tool/_vendor/lib-1.0.dist-info/METADATA": wheel("lib").metadata}))
    assert install(Environment("env", package("lib")), name).code == 0


def test_a_conda_record_does_not_count_once_the_same_release_is_installed_over_it(index, install, abisolve):
    environment = Environment("env", wheel("lib", files={"lib/__init__.py": "", "lib/_conda.py": ""}))
    paths = [str(path.relative_to(environment.folder)) for path in environment.site.glob("lib*/*")]
    tree(
        environment.folder, {"conda-meta/lib-1.0-0.json": json.dumps({"name": "lib", "version": "1.0", "files": paths})}
    )
    assert install(environment, wheel("lib").save(Path("dist").absolute()), "--allow-replace=lib").code == 0
    assert abisolve("check", "--python", environment.folder).code == 0
