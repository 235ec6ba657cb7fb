"""Compare the kernels that abisolve finds with cuobjdump's on real wheels, and lock real requests for GPUs.

    python benchmarks/gpus.py objects [REQUIREMENT ...]    # needs cuobjdump 12.9 or 13.0, as from conda-forge
    python benchmarks/gpus.py locks [--no-symbol-index]

Each lock starts with an empty cache. No GPU is used.
"""

import argparse
import json
import sys
import tempfile
import zipfile
from pathlib import Path

from common import ABISOLVE, CUTOFF, HERE, pins, run

sys.path.insert(0, str(HERE.parent / "tests"))
from kit.kernels import by_cuobjdump

WHEELS = [
    "autoawq-kernels==0.0.9",
    "torchao==0.13.0",
    "xformers==0.0.32.post2",
    "bitsandbytes==0.48.2",
    "torchvision==0.16.2",
    "torchvision==0.25.0",
    "torchaudio==2.8.0",
    "cupy-cuda12x==13.6.0",
    "cupy-cuda13x==13.6.0",
    "jax-cuda12-plugin==0.6.2",
    "nvidia-nvjpeg-cu12",
]
# The options, and the torch that they must give. None is the newest.
TORCH = [
    (["--gpu-arch=sm_61"], "2.7.1"),
    (["--gpu-arch=sm_70"], "2.10.0"),
    (["--gpu-arch=sm_90", "--cuda-driver=535"], "2.10.0"),
    (["--gpu-arch=sm_90", "--cuda-driver=595"], None),
]
SOUND = ["vllm", "xformers", "jax[cuda12]", "jax[cuda13]", "cupy-cuda12x", "cupy-cuda13x"]
MOST_MEGABYTES = 50


def compare(requirement, folder):
    """Whether each object with kernels in a wheel agrees. cuobjdump's list does not show the `f` of a family."""
    done = run(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "-d", folder, requirement)
    assert not done.code, done.err
    (wheel,) = folder.glob("*.whl")
    found = json.loads(run(*ABISOLVE, "inspect", wheel, "--json", "--no-symbol-index", "--cache-dir", folder).out)
    with zipfile.ZipFile(wheel) as archive:
        for entry in found["objects"]:
            (folder / "object").write_bytes(archive.read(entry["path"]))
            ours, theirs = {name.removesuffix("f") for name in entry["architectures"]}, by_cuobjdump(folder / "object")
            if ours or theirs:
                difference = f"DIFFERS by {sorted(ours ^ theirs)}" if ours != theirs else "agrees"
                print(f"{requirement} {entry['path']}: {len(theirs)} architectures, {difference}", flush=True)
                yield ours == theirs


def objects(requirements):
    for requirement in requirements or WHEELS:
        with tempfile.TemporaryDirectory() as folder:
            yield from compare(requirement, Path(folder))


def locks(more):
    def lock(requirement, *options, cache=None):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "requirements.in").write_text(requirement)
            common = "-o-", "--torch-backend=pypi", CUTOFF, "--cache-dir", cache or folder, *more
            done = run(*ABISOLVE, "lock", *common, *options, cwd=folder)
        print(f"{requirement} {' '.join(options)}: {done.seconds:.0f} s, {done.fetched:.0f} MB\n{done.err}", flush=True)
        return done

    newest = pins(lock("torch").out)["torch"]
    for options, version in TORCH:
        done = lock("torch", *options)
        is_small = bool(more) or done.fetched < MOST_MEGABYTES
        yield pins(done.out).get("torch") == (version or newest) and is_small
    refused = lock("torch==2.6.0", "--gpu-arch=sm_120")
    yield refused.code == 1 and "has no kernels that run on sm_120" in refused.err
    for requirement in SOUND:
        with tempfile.TemporaryDirectory() as cache:
            plain = lock(requirement, cache=cache)
            for gpu in ("sm_80", "sm_90"):
                done = lock(requirement, f"--gpu-arch={gpu}", "--json", cache=cache)
                found = json.loads(done.out)
                is_quiet = not any(fault["basis"] == "gpu" for fault in found["faults"])
                yield is_quiet and pins(found["text"]) == pins(plain.out)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["objects", "locks"])
    arguments, more = parser.parse_known_args()
    results = []
    for is_right in {"objects": objects, "locks": locks}[arguments.what](more):
        results.append(is_right)
        if not is_right:
            print("  FAILED")
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
