"""What users stored with a release opens whole: each key and note still has its effect on a real run.

Only the command line is used here. The README.md in each data/release-* says what its files are.
"""

import json
import re
import shlex
import shutil
import subprocess
from datetime import date, timedelta
from pathlib import Path

import pytest

from kit.channels import SUBDIR, VERSION, Channel, split_core
from kit.managers import Project, bounds
from kit.native import library, module
from kit.wheels import Dist, addon, buildable, metadata, package, tree, wheel

DATA = Path(__file__).parent / "data/release-1"
LATER = DATA.with_name("release-2")
LINUX = ["--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
UPLOADS = {"torch 2.8.0+cu126": "2025-01-01", "guessed 1.0": "2025-03-01"}
NOTES = "held by|added for|lost:|allowed not to link:|warning:|unknown:|needs from the system:|the pure-Python wheel"


@pytest.fixture
def served(index, monkeypatch, tmp_path):
    """The stored packages on loopback: an index, a backend of PyTorch's, and a conda channel."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "CONDARC", "MAMBARC", "CONDA_ROOT", "MAMBA_ROOT_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    index.pages["/main/noarch/repodata.json"] = b'{"packages": {}}'
    for path in (DATA / "packages").iterdir():
        if not path.name.endswith((".whl", ".tar.gz")):
            index.pages[f"/main/linux-64/{path.name}"] = path.read_bytes()
            continue
        name, version = path.name.removesuffix(".tar.gz").split("-")[:2]
        page = {"upload-time": f"{UPLOADS.get(f'{name} {version}', '2025-08-01')}T00:00:00Z"}
        dist = Dist(name, version, path.name, path.read_bytes(), page=page if name in ("torch", "guessed") else {})
        index.add(dist)
        index.add(*[dist] * (dist.name == "torch"), folder="whl/cu126")
    return index


def restore(server, *paths):
    for path in paths:
        Path(path.name).write_text(path.read_text().replace("http://example.org", server.root))


def command_of(name):
    """The words after `abisolve` in a lock's header."""
    return shlex.split(re.search(r'(?m)abisolve (lock .*?)"?$', Path(name).read_text())[1])


def notes_in(text):
    """A `held by` note is kept word for word. The others are made anew, and may be reworded."""
    found = re.findall(rf'(?m)(?:# abisolve: |^\s+"|notes = \[")({NOTES})(.*?)"?,?\]?$', text)
    return sorted(kind + rest * (kind == "held by") for kind, rest in found)


def hashes_in(text):
    return sorted(re.findall(r"(?:sha256\W+|(?:conda|bz2)#)(\w{64})", text))


def statuses(outcome):
    assert outcome.out, outcome.err
    return {(fault["distribution"], fault["status"]) for fault in outcome.json["faults"]}


@pytest.mark.parametrize(
    ("folder", "names"),
    [
        ("notes", "requirements.txt"),
        ("notes", "pylock.toml"),
        ("backend", "requirements.txt"),
        ("macos", "requirements.txt"),
        ("conda", "conda-lock.yml"),
        ("conda", "conda.lock requirements.txt"),
    ],
)
def test_the_command_in_a_locks_header_keeps_its_pins_hashes_and_notes(abisolve, served, folder, names):
    def stated():
        text = "".join(Path(name).read_text() for name in names.split())
        pins = re.findall(r"(?m)^([\w-]+)(?:==| @ \S*/\w+-)([^\s-]+)", text)  # by version or by URL
        return hashes_in(text), notes_in(text), pins

    restore(served, *(DATA / "locks" / folder).iterdir())
    served.add(wheel("plain", "9.0"), wheel("modern", "9.0"), wheel("guessed", "9.0"))
    before, command = stated(), command_of(names.split()[0])
    outcome = abisolve(*command)
    assert outcome.code == 0, outcome.err
    assert stated() == before
    assert abisolve(*command, "--upgrade").code == 0
    assert stated() != before


@pytest.mark.parametrize(
    ("folder", "name", "faults"),
    [
        ("notes", "requirements.txt", {("broken", "allowed"), ("dated", "warning"), ("partial", "lost")}),
        ("notes", "pylock.toml", {("broken", "allowed"), ("dated", "warning"), ("partial", "lost")}),
        ("conda-lost", "conda-lock.yml", {("halved", "lost")}),
        ("conda-lost", "conda.lock", {("halved", "lost")}),
    ],
)
def test_check_takes_a_locks_files_and_accepts_what_it_states_as_lost(abisolve, served, folder, name, faults):
    def check(*options):
        return abisolve("check", name, "--json", "--allow-unlinked=broken", *LINUX, *options)

    def edit(pattern, replacement):
        restore(served, *(DATA / "locks" / folder).iterdir())
        for path in (Path(path.name) for path in (DATA / "locks" / folder).iterdir()):
            path.write_text(re.sub(pattern, replacement, path.read_text()))

    restore(served, *(DATA / "locks" / folder).iterdir())
    outcome = check()
    assert (outcome.code, statuses(outcome)) == (0, faults)
    assert ("core", "1.0") in {(entry["distribution"], entry["version"]) for entry in outcome.json["objects"]}
    edit("lost: ", "")
    assert statuses(check()) == faults
    edit(served.folders["simple"]["addon-1.0-cp38-abi3-manylinux_2_17_x86_64.whl"].sha256, "0" * 64)
    assert "hash mismatch" in check("--cache-dir=fresh").err


@pytest.mark.parametrize(
    ("folder", "verdicts"),
    [("backend", {("guessed", "1.0", "links"), ("torch", "2.8.0+cu126", "links")}), ("macos", set())],
)
def test_check_reads_a_lock_for_a_backend_or_another_system(abisolve, served, monkeypatch, folder, verdicts):
    monkeypatch.setenv("PIP_INDEX_URL", f"{served.root}/elsewhere")  # the lock names its own
    restore(served, DATA / "locks" / folder / "requirements.txt")
    target = [word for word in command_of("requirements.txt") if word.startswith(("--p", "--torch"))]
    outcome = abisolve("check", "requirements.txt", "--json", *target)
    assert outcome.code == 0, outcome.err
    assert {(row["distribution"], row["version"], row["verdict"]) for row in outcome.json["objects"]} == verdicts


@pytest.mark.parametrize(
    ("folder", "name"), [("several", "requirements.txt"), ("several", "pylock.toml"), ("conda", "conda-lock.yml")]
)
def test_a_lock_for_several_targets_keeps_its_targets_pins_and_notes(abisolve, served, folder, name):
    def stated():
        text = Path(name).read_text()
        return hashes_in(text), re.findall(r"CPython \S+ on \w+|held by [^\"\n]*|plain==.*", text)

    for path in ("repodata.json", "python-3.11.1-0.conda", "pip-1.0-0.conda"):
        page = served.pages[f"/main/linux-64/{path}"]
        served.pages[f"/main/osx-arm64/{path}"] = page.replace(b"linux-64", b"osx-arm64") if "json" in path else page
    restore(served, *(LATER / "locks" / folder).iterdir())
    served.add(wheel("plain", "9.0"))
    before, checked = stated(), abisolve("check", name, "--json")
    assert (checked.code, statuses(checked)) == (0, {("partial", "lost")} if folder == "several" else set())
    assert len({row["target"] for row in checked.json["objects"]}) == (4 if folder == "several" else 1)
    assert (abisolve(*command_of(name)).code, stated()) == (0, before)
    assert abisolve(*command_of(name), "--upgrade").code == 0
    assert stated() != before


@pytest.mark.skipif((VERSION, SUBDIR) != ("3.11", "linux-64"), reason="the bounds are for Python 3.11 on x86-64")
@pytest.mark.parametrize(
    ("name", "stored"),
    [("uv", ["core<4", "base<2"]), ("poetry", ["core<4"]), ("pdm", ["core<4"]), ("pixi", ["libcore<2"])],
)
def test_a_stored_bound_is_still_abisolves_to_keep_and_to_remove(abisolve, cores, monkeypatch, name, stored):
    cores.add(addon("1.0", "core_b"), addon("2.0", "core_c"))
    cores.add(package("base", "1.0", before="old = 1"), package("base", "2.0"))
    cores.add(package("app", before="from base import old", requires=["base"]))
    project = Project(name, cores, monkeypatch)
    Channel(cores).add(*split_core("1.0", "core_b"), *split_core("2.0", "core_c"))
    project.pixi_workspace()
    restore(cores, *(LATER / "bounds" / name).iterdir())
    assert bounds(abisolve("fix", project.lock, "--json")) == dict.fromkeys(stored, "kept")
    project.replace("==1.0", "==2.0")
    # Only a trial can tell whether the bound on `base` is still needed.
    expected = dict.fromkeys(stored, "kept") | {stored[0]: "removed"}
    assert bounds(abisolve("fix", project.lock, "--json")) == expected


def test_a_commit_note_keeps_the_commit_when_the_branch_moves(abisolve, tmp_path):
    def git(*words):
        command = ["git", "-C", "tree", "-c", "user.name=a", "-c", "user.email=a@example.org", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    tree("tree", buildable("tree"))
    for words in ("init -b main", "add .", "commit -m first", "commit --allow-empty -m second"):
        git(*words.split())
    first = git("rev-parse", "HEAD~")
    for path in (DATA / "locks/repository").iterdir():
        Path(path.name).write_text(re.sub("c0ffee0+", first, path.read_text()).replace("/example", str(tmp_path)))
    assert f"\ntree @ git+{tmp_path.as_uri()}/tree@{first}\n" in abisolve(*command_of("requirements.txt")).text


def withhold_files(server):
    server.intercept = lambda handler: handler.path.endswith((".whl", ".conda", ".bz2")) and handler.reply(404)


@pytest.mark.parametrize("folder", [DATA, LATER], ids=lambda folder: folder.name)
def test_an_index_stands_in_for_the_wheels(abisolve, served, folder):
    """Each of these pins has a fault, or is spared one, that only one kind of record can show."""
    pins = "addon==1.0 core==2.0 numpy==2.0 ancient==1.0 dated==1.0 hinted==1.0 tables==1.0 torch==2.9.0+cu126"
    Path("pins.txt").write_text(f"{pins} built==1.0 gated==2.0 picky==1.0".replace(" ", "\n"))
    Path("requirements.in").write_text("partial\nplain[more]\n")
    Path("main.in").write_text("broken\n")

    def runs(*options):
        commands = ["check pins.txt", "inspect tables==1.0", "lock requirements.in -o-", "lock main.in -o-"]
        return [abisolve(*words.split(), "--json", *LINUX, *options) for words in commands]

    direct = runs("--cache-dir=direct", "--no-symbol-index")
    withhold_files(served)
    checked, inspected, locked, refused = indexed = runs("--symbol-index", folder / "index")
    # That release read no GPU kernels, and the wheels are gone.
    unsure = '"may_have_more_architectures": true', '"may_have_more_architectures": false'
    assert [(outcome.code, outcome.out.replace(*unsure)) for outcome in indexed] == [
        (outcome.code, outcome.out) for outcome in direct
    ]
    errors = {(name, "error") for name in ("addon", "ancient", "built", "gated", "picky")}
    assert statuses(checked) == errors | {("dated", "warning")}
    unreadable = [entry["path"] for entry in inspected.json["objects"] if entry["error"]]
    assert unreadable == ["tables/lib/libcut.so", "tables/lib/libtext.so"]
    assert [f"{row['name']} {row['version']}" for row in locked.json["packages"]] == [
        "core 1.0",
        "partial 1.0",
        "plain 1.0",
    ]
    assert (statuses(locked), refused.code) == ({("partial", "lost")}, 1)


def test_an_imported_index_stands_in_for_the_conda_packages(abisolve, served):
    restore(served, DATA / "locks/conda/environment.yml")
    withhold_files(served)
    assert abisolve("index", "import", DATA / "index").code == 0
    outcome = abisolve("lock", "environment.yml", "--json", *LINUX)
    assert statuses(outcome) == set()
    assert {row["name"]: row["moved_from"] for row in outcome.json["packages"]}["libcore"] == "2.0"
    (found,) = abisolve("which", "core_b", "--json", "--project=conda:libcore").json["providers"]
    assert found["ranges"] == [["2.0", "2.0"]]


def test_an_index_knows_a_file_with_no_hash_by_its_ending(abisolve, lock, served):
    served.hashes = False
    dist = served.folders["simple"]["core-2.0-cp38-abi3-manylinux_2_17_x86_64.whl"]
    served.side_files, dist.metadata = True, metadata("core", "2.0")
    # A check of its links would fetch it for the facts that this index lacks.
    assert dist.sha256 in lock("core", "--symbol-index", DATA / "index", "--no-abi", *LINUX).text
    assert served.sent(dist) < len(dist.data)


def native(name, files, version="1.0", requires=()):
    """A wheel whose code names none of its objects. Each is given as its arguments, and is compiled for x86-64."""
    contents = {f"{name}/__init__.py": "from . import _ext"}
    for path, arguments in files.items():
        make, first = (library, Path(path).name) if "lib" in path else (module, path.partition(".")[0])
        data = make(first, flags=["-nostdlib"], **arguments)
        contents[f"{name}/{path}"] = data[:18] + b"\x3e\0" + data[20:]
    return wheel(name, version, contents, requires, tag="py3-none-manylinux_2_17_x86_64")


def needing(name, *needs, uses="", files=None, **more):
    return native(name, {"_ext.so": {"needs": needs, "uses": uses}, **(files or {})}, **more)


def engine(version="1.0", needs=()):
    files = {
        "libengine.so": {"defines": "engine_add", "needs": needs},
        "_ext.so": {"needs": ["libengine.so"], "rpath": "$ORIGIN"},
    }
    return native("engine", files, version)


def shelf(name, soname):
    return native(name, {soname: {}})


BAD = {"uses": "absent"}
# The wheels on which a key has an effect, and what a check of them says with the rules and only then.
EFFECTS = {
    "preload": (lambda: [native("pre_load", {"lib/libfirst.so": BAD})], "error pre_load/lib/libfirst.so"),
    "preload-global": (
        lambda: [needing("sharing", uses="shared", files={"lib/libshared.so": {"defines": "shared"}})],
        "links sharing/_ext.so",
    ),
    "search": (lambda: [needing("searching", "libfar.so"), shelf("shelf", "libfar.so")], "links searching/_ext.so"),
    "opens": (lambda: [native("opening", {"libopened.so": BAD})], "error opening/libopened.so"),
    "optional": (lambda: [native("sparing", {"side.so": BAD})], "optional sparing/side.so"),
    "one-of": (lambda: [native("choosing", {"_v1.so": {}, "_v2.so": BAD})], "optional choosing/_v2.so"),
    "by-backend": (lambda: [native("selecting", {"libcpu.so": BAD})], "error selecting/libcpu.so"),
    "by-backend with a version": (
        lambda: [native("selecting", {"libcuda126.so": BAD}), engine("1.0+cu126")],
        "error selecting/libcuda126.so",
    ),
    "first-use": (
        lambda: [native("late", {"liblate.so": {"needs": ["libkit.so.1"]}}), shelf("kit", "libkit.so.2")],
        "warning late/liblate.so",
    ),
    "brings": (lambda: [needing("user", "libengine.so", "libkit.so.1"), engine()], "provider engine"),
    "unstable": (
        lambda: [needing("user", "libengine.so", uses="engine_add", requires=["engine==1.0"]), engine("2.0")],
        "error user/_ext.so",
    ),
    "projects": (lambda: [needing("user", "libengine.so")], "error user/_ext.so"),
    "projects as a table": (lambda: [needing("user", "libpart_a.so"), shelf("part_a", "libx.so")], "provider part-a"),
    "system": (
        lambda: [
            needing("user", "libdriver.so.1", files={"libdriver.so.2": {}}, requires=["shelf"]),
            shelf("shelf", "lib/libdriver.so.1"),
        ],
        "system libdriver.so.1",
    ),
    "symbols": (lambda: [needing("user", "libdriver.so.1", uses="drvInit absent")], "symbols absent."),
    "toolkit": (lambda: [needing("user", "libkit.so.1")], "system libkit.so.1"),
    "accelerator": (lambda: [needing("user", "libengine.so", "libdevice.so"), engine()], "provider engine"),
    "opens of a library": (
        lambda: [native("user", {"libshim.so": {}}), shelf("kit", "libkit.so.2")],
        "warning user/libshim.so",
    ),
    "everywhere": (lambda: [needing("user", "libgfortran.so.5")], "no system library"),
}


def findings(outcome):
    assert outcome.out, outcome.err
    for entry in outcome.json["objects"]:
        yield f"{'optional' if entry['optional'] else entry['verdict']} {entry['path']}"
    for fault in outcome.json["faults"]:
        yield from (f"{fault['status']} {fault['path']}", f"symbols {' '.join(fault['symbols'])}.")
        yield from (f"provider {name}" for name in fault["providers"])
    yield from [f"system {need['soname']}" for need in outcome.json["system_requirements"]] or ["no system library"]


@pytest.mark.parametrize("case", EFFECTS)
def test_each_key_of_a_rules_file(check, case):
    (make, effect), key = EFFECTS[case], case.split()[0]
    text = (DATA / "rules.toml").read_text()
    Path("without.toml").write_text(re.sub(rf"(?m)^{key} = .*$", "", text))
    target = ["--host", DATA / "host.json"]
    assert effect in [*findings(check(make(), "--rules", DATA / "rules.toml", *target))]
    assert effect not in [*findings(check(make(), "--rules=without.toml", *target))]


def test_each_key_of_a_crawl_list(abisolve, served):
    machines = "x86_64", "aarch64", "ppc64le"
    tags = [f"cp3{minor}-none-manylinux_2_17_{machine}" for minor in (10, 11, 12) for machine in machines]
    tops = [wheel("top", version, requires=["dep<2", "other"], tag=tag) for version in "123" for tag in tags]
    served.add(*tops, wheel("dep", "1"), wheel("dep", "2"), wheel("other"))
    new, old = (f"3.dev{date.today() - timedelta(days=age):%Y%m%d}" for age in (1, 30))
    for channel, version in (("", "1"), ("/test", "2"), ("/nightly", new), ("/nightly", old)):
        for backend in ("cpu", "cu128", "xpu"):
            served.add(wheel("torch", f"{version}+{backend}"), folder=f"torch{channel}/{backend}")
    restore(served, DATA / "crawl.toml")
    served.side_files = True  # so that a wheel is fetched only to be crawled
    outcome = abisolve("crawl", "--list=crawl.toml", f"--torch-index-url={served.root}/torch", "--workers=1")
    assert outcome.code == 0, outcome.err
    assert {Path(request.path).name for request in served.log if request.path.endswith((".whl", ".conda", ".bz2"))} == {
        *(f"top-2-cp3{minor}-none-manylinux_2_17_{machine}.whl" for minor in (10, 12) for machine in machines[:2]),
        *(f"torch-{version}+{backend}-py3-none-any.whl" for version in ("2", new) for backend in ("cu128", "xpu")),
        "dep-1-py3-none-any.whl",
        "libcore-1.0-0.tar.bz2",
    }


def test_the_interpreter_and_the_gpu_of_a_host_profile(lock, index):
    tags = "cp313-cp313t-manylinux_2_28_x86_64", "cp313-cp313-manylinux_2_28_x86_64"
    tags += "cp313-cp313t-manylinux_2_29_x86_64", "cp313-cp313t-manylinux_2_28_aarch64"
    index.add(*(wheel("tagged", str(number), tag=tag) for number, tag in enumerate(tags, 1)), wheel("marked"))
    markers = json.loads((DATA / "host.json").read_text())["markers"]
    condition = " and ".join(f'{name} == "{value}"' for name, value in markers.items() if "#" not in value)
    # The architecture rules out the two newest backends.
    for backend in ("cpu", "cu126", "cu128", "cu130"):
        index.add(wheel("torch", f"2.9.0+{backend}"), folder=f"whl/{backend}")
    options = ["--host", DATA / "host.json", "--torch-backend=auto", f"--torch-index-url={index.root}/whl"]
    outcome = lock(f"tagged\nmarked ; {condition}\ntorch", "--json", *options)
    assert outcome.code == 0, outcome.err
    assert [row["version"] for row in outcome.json["packages"]] == ["1.0", "1", "2.9.0+cu126"]
    assert "550.54.15" in outcome.err


def test_the_libraries_of_a_host_profile(check):
    def of_libc(symbol, node):
        return {"uses": symbol, "needs": [library("libc.so.6", symbol, script=f"{node} {{ {symbol}; }};")]}

    files = {
        "a.so": {"uses": "PyList_New"},
        "b.so": {"uses": "PyDict_New"},
        "c.so": of_libc("getrandom", "GLIBC_2.25"),
        "d.so": of_libc("getrandom", "GLIBC_2.28"),
        "e.so": of_libc("gettid", "GLIBC_2.30"),
        "f.so": {"needs": ["libsite.so.1"]},
        "g.so": {"needs": ["libabsent.so.1"]},
        "h.cpython-313t-x86_64-linux-gnu.so": BAD,
        "i.abi3.so": BAD,
    }
    report = check([native("app", files)], "--host", DATA / "host.json").json
    assert {entry["path"][4]: "optional" if entry["optional"] else entry["verdict"] for entry in report["objects"]} == {
        **dict.fromkeys("acf", "links"),
        **dict.fromkeys("bdegh", "fails"),
        "i": "optional",
    }
    assert [entry["missing_versions"] != [] for entry in report["objects"][3:5]] == [False, True]


def test_a_built_wheel_stays_locked_until_what_it_was_built_against_moves(abisolve):
    shutil.copytree(DATA.with_name("release-3"), ".", dirs_exist_ok=True)
    stored = Path("built.txt").read_text()
    outcome = abisolve("lock", "built.in")
    assert (outcome.code, "runs its code" in outcome.err) == (0, False), outcome.err
    assert Path("built.txt").read_text() == stored
    assert abisolve("check", "built.txt", "--strict").code == 0

    Path("edited.txt").write_text(re.sub(r" \\\n +--hash=\S+", "", stored).replace("base==1.0", "base==2.0"))
    stale = abisolve("check", "edited.txt", "--strict")
    assert (stale.code, "built against base 1.0" in stale.out + stale.err) == (1, True)
    Path("built.in").write_text(Path("built.in").read_text().replace("base<2", "base>=2"))
    assert abisolve("lock", "built.in", "--check").code == 1


def test_a_lock_of_stated_requirements_stays_as_it_is_and_unproved(abisolve):
    shutil.copytree(DATA.with_name("release-3"), ".", dirs_exist_ok=True)
    assert abisolve("lock", "stated.in", "--check").code == 0
    assert (abisolve("check", "stated.txt").code, abisolve("check", "stated.txt", "--strict").code) == (0, 1)
    assert abisolve("lock", "stated.in").code == 0
    assert "taken as stated" in Path("stated.txt").read_text()
