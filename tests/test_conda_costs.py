"""What a conda solve reads, solves and judges, counted."""

import bz2
import io
import random
import tarfile
from pathlib import Path

import pytest
import rattler

from abisolve.formats.archives.conda_package import CondaArchive
from abisolve.formats.archives.tar_stream import open_tar
from abisolve.formats.binary.random_access import MemoryImage
from abisolve.link.analysis import judge
from abisolve.util import zstd
from kit.channels import SITE, VERSION, Channel, Link, conda, isolate, project, python
from kit.native import SUFFIX, library, module
from kit.wheels import package


@pytest.fixture
def channel(index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    return Channel(index)


@pytest.fixture
def lock(abisolve):
    def run(dependencies):
        Path("environment.yml").write_text(f"channels: [main]\ndependencies: [{dependencies}]")
        return abisolve("lock")

    return run


@pytest.fixture
def calls(monkeypatch):
    def watch(owner, name):
        seen, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: seen.append(given) or original(*given, **named))
        return seen

    return watch


def test_a_pinned_cause_costs_a_solve_and_a_small_judgement_for_each_build(channel, index, lock, calls):
    def files(defines):
        target = f"libdb.so.0.{len(defines)}"
        return {"lib/libdb.so": Link(target), "lib/libdb.so.0": Link(target)} | {
            f"lib/{target}": library("libdb.so.0", defines)
        }

    standard = {f"lib/python{VERSION}/lib-dynload/_db{SUFFIX}": module("_db", "db_new", ["libdb.so.0"])}
    newest = python(standard, ["libdb"])
    older = conda("python", f"{VERSION}.0", newest.files | {"share/data": random.randbytes(3 << 20)}, ["libdb"])
    channel.add(newest, older, conda("libdb", "2.0", files("db_old db_new")))
    channel.add(*(conda("db", "1.0", files("db_old"), build=build) for build in "01"), *map(conda, "abcd"))
    parsed, solved, judged = calls(rattler, "SparseRepoData"), calls(rattler, "solve"), calls(judge, "judge")
    outcome = lock("python, db=1, a, b, c, d")
    assert (outcome.code, "db_new" in outcome.err) == (1, True), outcome.err
    assert "overwrites $PREFIX/lib/libdb.so.0" in outcome.err
    assert len(parsed) == 2  # the platform's file, and noarch's
    assert len(solved) == 3  # one for each build, and one for a later version
    assert [len(packages) for _, packages, *_ in judged] == [7, 3]
    assert 0 < index.sent(older) < len(older.data) / 2


def test_an_object_that_a_probe_finds_damaged_is_read_again_and_checked(channel, index, lock):
    def maths(version, uses):
        ext = {f"{SITE}/maths/_ext{SUFFIX}": module(uses=uses, needs=["libdb.so.0"])}
        return project("maths", version, files=ext | {"share/data": random.randbytes(3 << 20)}, depends=["libdb"])

    sound = maths("1.0", "db_old")
    channel.add(sound, maths("2.0", "db_new"))
    channel.add(conda("libdb", files={"lib/libdb.so.0": library("libdb.so.0", "db_old")}))
    damaged = sound.data.replace(b"\x7fELF", b"\x7fELG")
    assert damaged != sound.data

    def damage_ranges(handler):
        is_range = handler.path.endswith(sound.filename) and "Range" in handler.headers
        return is_range and handler.serve(damaged, {})

    index.intercept = damage_ranges
    assert "maths 1.0 (not 2.0)" in lock("maths").err


def test_a_fault_by_import_order_costs_no_whole_judgement_or_pair_for_each_release(channel, index, lock, calls):
    copy = library("libstdc++.so.6", "brand_new", script="FUTURE_1 { global: brand_new; };")
    channel.add(conda("runtime", "9.0", {"lib/libstdc++.so.6": copy}))
    channel.add(project("maths", "1.0", module(uses="brand_new", needs=[copy]), depends=["runtime"]))
    hosts = module(needs=["libstdc++.so.6"], runpath="$ORIGIN")
    index.add(*(package("gui", f"{major}.0", hosts) for major in (1, 3, 4, 5)))
    # Only a package that it does not require has this release load conda's copy.
    index.add(package("gui", "2.0", hosts, before="import maths"))
    judged, paired = calls(judge, "judge"), calls(judge, "judge_pair")
    assert "moved: gui 2.0 (not 5.0), held by maths 1.0" in lock("maths, pip: [gui]").err
    assert len(judged) == 2
    assert not paired


def numpy(version):
    """A release with one build for each of two Pythons."""
    core = f"{SITE}/numpy/{'core' if version < '2' else '_core'}/_multiarray_umath{SUFFIX}"
    ours = project("numpy", version, files={core: module("_multiarray_umath")}, depends=["python_abi 1"])
    return ours, project("numpy", version, depends=["python_abi 2"], build="1")


def for_numpy_1(version):
    code = 'const char *texts[] = {"numpy.core._multiarray_umath", "_ARRAY_API is NULL pointer"};'
    return package("demo", version, module(uses="PyImport_ImportModule", code=code), requires=["numpy"])


def test_older_versions_are_ruled_out_by_their_lists_of_files(channel, index, lock, calls):
    channel.add(conda("python_abi", "1"))
    channel.add(*(build for version in ("1.26", "2.0", "2.1", "2.2") for build in numpy(version)))
    index.add(for_numpy_1("1.0"))
    solved, streamed = calls(rattler, "solve"), calls(CondaArchive, "read_payload")
    assert "numpy 1.26" in lock("numpy, pip: [demo]").err
    assert len(solved) == 2
    assert len([archive for archive, _ in streamed if "numpy" in archive._filename]) == 2


def test_an_older_version_is_solved_for_where_it_admits_another_wheel(channel, index, lock):
    channel.add(conda("python_abi", "1"), *numpy("2.0"), *numpy("2.1"))
    index.add(for_numpy_1("2.0"), package("demo", "1.0", module(), requires=["numpy<2.1"]))
    assert lock("numpy, pip: [demo]").code == 0


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize(
    ("compress", "decompressor"),
    [(bz2.compress, bz2.BZ2Decompressor), (lambda data: zstd.compress(data, 1), zstd.decompressor)],
)
def test_a_tar_stream_gives_what_was_packed(form, compress, decompressor):
    files = {"skipped": bytes(700_000), "folder/" * 20 + "long": b"abc" * 200_000, "naïve": b"", "n" * 100: b"x"}
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w", format=form) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 0.5
            archive.addfile(info, io.BytesIO(data))
    packed = compress(plain.getvalue()[:1000]) + compress(plain.getvalue()[1000:])

    def unpacked(data):
        archive = open_tar(MemoryImage(data), decompressor, lambda count: None)
        return {one.name: archive.extractfile(one).read() for one in archive if one.name != "skipped"}

    assert {"skipped": files["skipped"]} | unpacked(packed) == files
    with pytest.raises(EOFError):
        unpacked(packed[:-40])
