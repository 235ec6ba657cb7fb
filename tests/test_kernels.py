"""Reading kernels from objects, and the rules for what they run on."""

import random
import struct
from pathlib import Path

import pytest

from abisolve.formats.binary.kernel_code import read_kernels
from abisolve.formats.binary.random_access import MemoryImage
from abisolve.formats.binary.shared_object import read_object
from abisolve.link.analysis.gpu.runnable import runs_on
from kit import pe
from kit.kernels import built_by_nvcc, bundle, by_cuobjdump, fatbin, needs_nvcc, section
from kit.native import library


def read(data, sample_bytes=None):
    codes, is_whole = read_kernels(MemoryImage(data), sample_bytes)
    return dict(codes), is_whole


def generating(*names):
    return [f"-gencode=arch=compute_{name.partition('_')[2]},code={name}" for name in names]


@needs_nvcc
@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["sm_75", "sm_90a", "compute_80"], []),
        (["sm_80", "compute_90a"], ["--compress-mode=speed", "-Xfatbin=-compress-all"]),
        (["sm_120", "sm_100a"], ["--compress-mode=none"]),
    ],
)
def test_the_architectures_are_those_that_cuobjdump_lists(names, options):
    data = built_by_nvcc(*generating(*names), *options)
    Path("k.so").write_bytes(data)
    found, is_whole = read(data)
    assert (set(found), is_whole) == (by_cuobjdump("k.so"), True)
    assert set(found) == set(names)


@needs_nvcc
def test_a_family_target_and_the_cuda_that_built_it():
    """cuobjdump's list drops the `f`. The runtime is linked in, so only the kernels show its version."""
    data = built_by_nvcc(*generating("sm_100f", "sm_75", "compute_100f"))
    found, _ = read(data)
    assert set(found) == {"sm_75", "sm_100f", "compute_100f"}
    assert found["sm_75"] == (13, 0)
    assert found["compute_100f"] >= (13, 0)
    assert not any("cuda" in name for name in read_object(MemoryImage(data)).needed)


@pytest.mark.parametrize("cuda", [(11, 8), (12, 1), (12, 5), (12, 8), (12, 9), (13, 0)])
def test_ptx_needs_the_driver_of_its_own_cuda(cuda):
    assert read(library(code=section(fatbin("compute_80", cuda))))[0] == {"compute_80": cuda}


def test_zstd_needs_cuda_12_4():
    assert read(library(code=section(fatbin("sm_80", is_zstd=True))))[0] == {"sm_80": (12, 4)}


def test_a_sample_is_not_taken_for_the_whole():
    data = library(code=section(fatbin("sm_90a") + bytes(24) + fatbin("sm_80")))
    assert read(data, 8) == ({"sm_90a": (0, 0)}, False)
    assert read(data) == read(data, 1000) == ({"sm_90a": (0, 0), "sm_80": (0, 0)}, True)


@pytest.mark.parametrize(("version", "method"), [(None, 0), (2, 0), (2, 1), (3, 1)])
def test_offload_bundles(version, method):
    bundles = bundle("gfx90a:xnack+ gfx90a:xnack- gfx1100", version, method) + bundle("gfx11-generic", version, method)
    found, is_whole = read(library(code=section(bundles, ".hip_fatbin")))
    assert (set(found), is_whole) == ({"gfx90a", "gfx1100", "gfx11-generic"}, True)


def test_a_bundle_that_does_not_give_its_size_proves_no_absence():
    assert read(library(code=section(bundle("gfx942", 1), ".hip_fatbin"))) == ({"gfx942": (0, 0)}, False)


@pe.needs_pe_tools
def test_a_dll_has_kernels_too():
    data = pe.library("k.dll", "f", code=section(fatbin("sm_86 compute_86"), ".nv_fatb"))
    assert read_object(MemoryImage(data)).kernel_bytes
    assert read(data) == ({"sm_86": (0, 0), "compute_86": (12, 4)}, True)


def test_an_object_whose_section_table_is_spoilt_still_reads():
    data = bytearray(library("libk.so", "f", code=section(fatbin("sm_80"))))
    struct.pack_into("<Q", data, 40, 1 << 40)
    facts = read_object(MemoryImage(bytes(data)))
    assert (list(facts.exports), facts.kernel_bytes) == (["f"], 0)


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        (".nv_fatbin", fatbin("sm_80 compute_80") + fatbin("sm_90a")),
        (".hip_fatbin", bundle("gfx942") + bundle("gfx1100", 2, 0) + bundle("gfx1200", 3)),
    ],
    ids=["cuda", "hip"],
)
def test_damage_ends_a_walk_and_raises_nothing(name, kernels):
    data, rng = library(code=section(kernels, name)), random.Random(17)
    places = [data.index(kernels) + n for n in range(len(kernels)) if any(kernels[max(n - 8, 0) : n + 1])]
    outcomes = set()
    for _ in range(1500):
        changed = bytearray(data)
        for place in rng.sample(places, 2):
            changed[place] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
        outcomes.add(read(bytes(changed))[1])
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("code", "runs", "does_not"),
    [
        ("sm_80", "sm_80 sm_86 sm_89", "sm_75 sm_90 sm_87 gfx803"),
        ("sm_86", "sm_86 sm_89", "sm_80"),
        ("sm_87", "sm_87", "sm_89"),
        ("sm_100", "sm_100 sm_103", "sm_101 sm_110 sm_120"),
        ("sm_101", "sm_101 sm_110", "sm_103"),
        ("sm_90a", "sm_90", "sm_89 sm_100"),
        ("sm_100a", "sm_100", "sm_103"),
        ("sm_120f", "sm_120 sm_121", "sm_100"),
        ("compute_80", "sm_80 sm_87 sm_120", "sm_75"),
        ("compute_90a", "sm_90", "sm_100"),
        ("compute_100f", "sm_100 sm_103", "sm_120"),
        ("gfx1030", "gfx1030", "gfx1031 sm_103"),
        ("gfx10-3-generic", "gfx1030 gfx1031", "gfx1010"),
        ("gfx9-generic", "gfx900 gfx906 gfx90c", "gfx908 gfx90a"),
        ("amdgcnspirv", "gfx942", "sm_90"),
    ],
)
def test_what_code_runs_on(code, runs, does_not):
    assert [gpu for gpu in f"{runs} {does_not}".split() if runs_on(code, gpu, 12)] == runs.split()


def test_from_cuda_13_on_a_jetson_runs_the_cubins_of_its_generation():
    assert runs_on("sm_80", "sm_87", 13)
