"""The crawler, on local workers and on a real dask cluster."""

import os
import signal
import subprocess
import sys
import threading
import time
from datetime import date, timedelta
from pathlib import Path

import distributed
import pytest

from kit.native import library, module
from kit.pairs import each_system
from kit.torches import cuda, extension, runtime, torch
from kit.wheels import NATIVE_TAG, addon, core, package, wheel

LISTS = Path(__file__).parents[1] / "index_cache"


def tree(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def counts(abisolve, folder):
    return {name: row["files"] for name, row in abisolve("index", "info", folder, "--json").json["projects"].items()}


def file_requests(server):
    return [request.path.rpartition("/")[2] for request in server.log if request.path.endswith(".whl")]


@pytest.fixture
def releases(index):
    found = [core(f"{number}.0", f"core_a core_{number}") for number in range(1, 7)]
    index.add(*found)
    return found


def test_a_second_crawl_reads_only_what_is_new(abisolve, index, releases):
    assert abisolve("crawl", "core>=3", "--json").json["read"] == 4
    index.log.clear()
    report = abisolve("crawl", "core", "--json", "-o", "out").json
    assert (report["read"], report["known"], report["failures"]) == (2, 4, [])
    assert set(file_requests(index)) == {dist.filename for dist in releases[:2]}
    assert counts(abisolve, "out") == {"core": 6}


def test_pythons_platforms_and_dependencies(abisolve, index):
    tags = [f"cp3{n}-cp3{n}-manylinux_2_17_{machine}" for n in (10, 12, 13) for machine in ("x86_64", "aarch64")]
    index.add(*(wheel("top", v, requires=["dep<2", "other"], tag=tag) for tag in tags for v in ("1", "2")))
    index.add(wheel("dep", "1"), wheel("dep", "2"), wheel("other"))
    Path("list.toml").write_text(
        'format = 1\npython-versions = ["3.10", "3.12"]\nplatforms = ["linux_x86_64", "linux_aarch64"]\n'
        '[[group]]\nprojects = ["top"]\nlatest = 1\nfollow = ["d*"]\n'
    )
    assert abisolve("crawl", "--list", "list.toml", "-o", "out").code == 0
    assert counts(abisolve, "out") == {"top": 4, "dep": 1}


def test_what_cannot_be_read_is_reported_and_the_rest_is_kept(abisolve, index, releases):
    broken = core("7.0", "core_a")
    broken.data = broken.data[:100]
    index.add(broken, package("odd", ext=module()[:900]))
    index.intercept = lambda handler: "core-2.0" in handler.path and handler.reply(503)
    outcome = abisolve("crawl", "core", "odd", "absent", "-o", "out", "--json")
    subjects = " ".join(failure["subject"] for failure in outcome.json["failures"])
    assert all(word in subjects for word in ("core-7.0", "core-2.0", "odd/_ext", "absent"))
    assert (outcome.code, counts(abisolve, "out")) == (3, {"core": 5, "odd": 1})
    index.intercept = lambda handler: False
    assert abisolve("crawl", "core<7", "--json").json["read"] == 1


def test_a_file_that_fails_for_now_stays_in_the_published_index(abisolve, index, releases):
    abisolve("crawl", "core", "-o", "out")
    before = tree("out")
    index.intercept = lambda handler: handler.reply(503)
    assert abisolve("crawl", "core", "-o", "out", "--cache-dir", "empty").code == 3
    assert tree("out") == before


def test_connections_are_capped_and_retry_after_is_obeyed(abisolve, index, releases):
    lock, state, moments = threading.Lock(), {"now": 0, "most": 0}, []

    def intercept(handler):
        with lock:
            state["now"] += 1
            state["most"] = max(state.values())
        time.sleep(0.05)
        with lock:
            state["now"] -= 1
        if "core-3.0" in handler.path:
            moments.append(time.monotonic())
            return len(moments) == 1 and handler.reply(429, headers={"Retry-After": "1"})
        return False

    index.intercept = intercept
    assert abisolve("crawl", "core", "--workers=4", "--connections=2").code == 0
    assert state["most"] <= 2
    assert moments[1] - moments[0] >= 1


def stall_at(server, count):
    """Hold back the wheels after the first few. Return an event that says so, and one that lets them go."""
    reached, release, seen = threading.Event(), threading.Event(), set()

    def intercept(handler):
        if handler.path.endswith(".whl") and handler.path not in seen:
            if len(seen) >= count:
                reached.set()
                release.wait(60)
            seen.add(handler.path)

    server.intercept = intercept
    return reached, release


def test_a_crawl_that_is_killed_resumes(abisolve, index, releases):
    abisolve("crawl", "core", "-o", "whole", "--cache-dir", "other")
    reached, release = stall_at(index, 3)
    with subprocess.Popen([sys.executable, "-m", "abisolve", "crawl", "core", "--workers=1", "-o", "out"]) as child:
        assert reached.wait(60)
        child.kill()
    release.set()
    report = abisolve("crawl", "core", "-o", "out", "--json").json
    assert (report["known"], report["read"]) == (3, 3)
    assert tree("out") == tree("whole")


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_cluster_that_loses_a_worker_makes_the_same_index(abisolve, index, releases):
    abisolve("crawl", "core", "-o", "local", "--cache-dir", "other")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=0, **options) as cluster, distributed.Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host=127.0.0.1"]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=1"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        reached, release = stall_at(index, 3)

        def kill_a_busy_worker():
            reached.wait(60)
            busy = next(address for address, tasks in client.processing().items() if tasks)
            os.kill(client.run(os.getpid, workers=[busy])[busy], signal.SIGKILL)
            release.set()

        killer = threading.Thread(target=kill_a_busy_worker)
        try:
            client.wait_for_workers(2, timeout=60)
            killer.start()
            outcome = abisolve("crawl", "core", "-o", "out", "--scheduler", cluster.scheduler_address, "--json")
            killer.join()
            assert [worker.poll() for worker in workers].count(-signal.SIGKILL) == 1
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert (outcome.code, outcome.json["read"]) == (0, 6)
    assert tree("out") == tree("local")


@pytest.mark.parametrize(
    ("name", "backend", "expected"),
    [
        ("cpu", "cpu", {}),
        ("cuda", "cu126", {"nvidia-cudnn-cu12": 1}),
        ("rocm", "rocm7.2", {"rocm-sdk-core": 1}),
    ],
)
def test_the_lists_for_pytorchs_own_indexes(abisolve, servers, index, name, backend, expected):
    pytorch = servers()
    pytorch.like_pytorch()
    days = [f"2.9.0.dev{date.today() - timedelta(days=age):%Y%m%d}" for age in (1, 30)]
    index.add(runtime("nvidia-cudnn-cu12", "9", "nvidia/cudnn/lib/libcudnn.so.9"), wheel("jinja2"))
    tag = NATIVE_TAG.rpartition("_17_")[0] + "_17_x86_64"
    sdk = wheel("rocm-sdk-core", "7", {"_rocm/libx.so": library()}, tag=tag)
    for label, needs in (("cpu", []), ("cu126", ["nvidia-cudnn-cu12"]), ("rocm7.2", ["rocm-sdk-core"])):
        for channel, versions in (("", ["2.0.0", "2.8.0"]), ("/nightly", days)):
            for version in versions:
                built = [torch(f"{version}+{label}", requires=["jinja2", *needs], tag=tag)]
                built += [extension(other, f"{version}+{label}", tag=tag) for other in ("torchvision", "torchaudio")]
                pytorch.add(*built, folder=f"whl{channel}/{label}")
            pytorch.add(sdk, folder=f"whl{channel}/{label}")
    mirror = f"--torch-index-url={pytorch.root}/whl"
    outcome = abisolve("crawl", "--list", LISTS / f"pytorch-{name}.toml", mirror, "-o", "out")
    assert outcome.code == 0, outcome.err
    assert counts(abisolve, "out") == {"torch": 2, "torchvision": 3, "torchaudio": 2, **expected}
    assert {path.partition("+")[2].partition("-")[0] for path in file_requests(pytorch)} - {""} == {backend}


def test_a_crawled_nightly_is_known_by_its_ending_and_never_downloaded(abisolve, lock, servers, index):
    pytorch = servers()
    pytorch.like_pytorch()
    version = f"2.9.0.dev{date.today():%Y%m%d}+cu126"
    nightly = cuda(version, files={"torch/bulk": os.urandom(600_000)})
    pytorch.add(nightly, folder="whl/nightly/cu126")
    options = [f"--torch-index-url={pytorch.root}/whl", "--torch-channel=nightly", "--torch-backend=cu126"]
    abisolve("crawl", "torch", *options, "-o", "out", "--cache-dir", "crawler")
    pytorch.log.clear()
    pytorch.side_files = True
    assert nightly.sha256 in lock("torch", *options, "--symbol-index=out").text
    assert pytorch.sent(nightly) < 5000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('projects = ["a"]', "no format number"),
        ('format = 2\nprojects = ["a"]', "upgrade abisolve"),
        ("format = 1\n[[group]]\nproject = []", "unknown key 'project'"),
        ('format = 1\nprojects = "a"', "must be a list of strings"),
        ('format = 1\nprojects = ["a"]\npython-versions = [3.10]', "must be a list of strings"),
        ('format = 1\nprojects = ["a=1"]', "malformed requirement"),
    ],
)
def test_a_bad_crawl_list(abisolve, text, message):
    Path("list.toml").write_text(text)
    outcome = abisolve("crawl", "--list", "list.toml")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_a_crawled_cache_serves_a_lock_with_no_file_fetched(abisolve, lock, index, releases):
    index.add(addon("1.0", "core_2"))
    abisolve("crawl", "core", "addon")
    index.log.clear()
    assert lock("addon").pins["core"] == "2.0"
    assert not file_requests(index)


@each_system
def test_an_index_of_another_system_serves_its_lock_with_no_file_fetched(abisolve, lock, index, system):
    index.add(system.core("1.0", "core_a"), system.core("2.0", "core_b"), system.addon("1.0", "core_a"))
    index.add(core("1.0", "core_b"), core("2.0", "core_a"))
    Path("list.toml").write_text('format = 1\nprojects = ["core", "addon"]')
    assert abisolve("crawl", "--list=list.toml", *system.options, "-o", "out", "--cache-dir=crawler").code == 0
    assert counts(abisolve, "out") == {"core": 2, "addon": 1}
    index.side_files = True
    index.log.clear()
    assert lock("addon", *system.options, "--symbol-index=out").pins["core"] == "1.0"
    assert not file_requests(index)
