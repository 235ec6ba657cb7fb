"""No short cut changes a result: neither reading ahead, nor an earlier answer, nor a symbol index."""

import random
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import abisolve
from abisolve.operations import new_lock
from abisolve.util import reads
from kit.environments import Environment
from kit.kernels import gpu_torch
from kit.native import library, module
from kit.wheels import addon, core, package, tree, wheel


@pytest.fixture
def lasting(cores):
    """An index whose pages may be kept for ten minutes, as PyPI's may."""

    def allow_keeping(handler):
        send = type(handler).end_headers
        handler.end_headers = lambda: (handler.send_header("Cache-Control", "max-age=600"), send(handler))

    cores.intercept = lambda handler: allow_keeping(handler) and False
    cores.add(addon("1.0", "core_b"), wheel("more", "1.0"), wheel("more", "2.0"))
    return cores


def run(*options):
    """Lock in a new process. Return all that it prints, and whether it loaded the solver."""
    code = "import sys, abisolve.cli as c; c.main(sys.argv[1:]); sys.exit('resolvelib' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "lock", "--json", *options], capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr, bool(done.returncode)


def test_an_unchanged_request_needs_neither_the_solver_nor_the_network(lasting):
    Path("requirements.in").write_text("addon")
    first, _ = run()
    text = Path("requirements.txt").read_text()
    second, _ = run()
    lasting.log.clear()
    assert run() == (second, False)
    Path("requirements.txt").unlink()
    assert run("--offline") == (first, False)
    assert (Path("requirements.txt").read_text(), lasting.log) == (text, [])
    assert run("-v")[1]
    assert run("--rebuild")[1]


def test_rebuild_takes_no_earlier_answer_though_that_was_rebuilt_too(lasting, lock, monkeypatch):
    done = solves(monkeypatch)
    assert ([lock("more", "--dry-run", "--rebuild").code for _ in range(2)], len(done)) == ([0, 0], 2)


@pytest.mark.parametrize("status", [401, 404])
def test_a_page_is_not_asked_for_without_a_login_that_the_solve_would_have(index, lock, status):
    """As in pip, the login in a URL serves its whole host."""
    index.add(wheel("top"), own := wheel("own"))
    index.intercept = lambda handler: "Authorization" not in handler.headers and not handler.send_error(status)
    url = index.file_url(own).replace("//", "//user:secret@")
    assert [lock(f"top\nown @ {url}#sha256={own.sha256}", "--dry-run").code for _ in range(2)] == [0, 0]


def test_stale_pages_are_asked_for_at_once_and_spare_the_solve_if_unchanged(index, lock, monkeypatch):
    """The pages form a chain, and each is held back until all three have been asked for. Only a login opens them."""
    index.add(wheel("top", requires=["middle"]), wheel("middle", requires=["bottom"]), wheel("bottom", "1.0"))
    done, together = solves(monkeypatch), threading.Barrier(3, timeout=30)
    options = "top", "--dry-run", "--json", "-i", index.url.replace("//", "//user:secret@")
    first = lock(*options)
    index.log.clear()
    index.intercept = lambda handler: together.wait() < 0
    assert (lock(*options), len(done), together.broken) == (first, 1, False)
    assert all("Authorization" in request.headers for request in index.log)
    index.intercept = lambda handler: False
    index.add(wheel("bottom", "2.0"))
    index.log.clear()
    assert "bottom-2.0" in lock(*options).out
    assert [request.path for request in index.log].count("/simple/bottom/") == 1


def test_a_page_that_fails_gives_no_earlier_answer_and_is_not_tried_twice_over(index, lock, monkeypatch):
    index.add(wheel("top"))
    monkeypatch.setenv("PIP_RETRIES", "0")
    assert lock("top", "--dry-run").code == 0
    index.log.clear()
    index.intercept = lambda handler: handler.send_error(503) or True
    assert (lock("top", "--dry-run").code, len(index.log)) == (3, 1)


def test_a_recalled_result_equals_the_first(lasting):
    request = abisolve.LockRequest(
        requirements=["addon"], settings=abisolve.Settings(platforms=["linux", "linux/arm64"])
    )
    lasting.add(wheel("addon", "0.1"))
    assert abisolve.lock(request) == abisolve.lock(request)


def write(name, text):
    return lambda index, monkeypatch: Path(name).write_text(text)


def setting(name, value):
    return lambda index, monkeypatch: monkeypatch.setenv(name, value)


def newer_page(index, monkeypatch):
    """Another request brings a later page into the cache."""
    index.add(wheel("more", "3.0"))
    abisolve.lock(abisolve.LockRequest(requirements=["more"], settings=abisolve.Settings(refresh=True)))


def new_gpu(index, monkeypatch):
    (tree(Path("bin"), {"nvidia-smi": "#!/bin/sh\necho '595.10, 12.0'\n"}) / "nvidia-smi").chmod(0o755)


@pytest.mark.parametrize(
    "change",
    [
        write("included.in", "more<2"),
        write("pins.txt", "core<3"),
        write("pyproject.toml", "[tool.abisolve]\nstrict = true"),
        write("rules.toml", 'format = 1\n[[package]]\nnames = ["addon"]\noptional = ["addon/*"]'),
        write(".python-version", f"3.{sys.version_info.minor + 1}"),
        write("requirements.txt", "more==1.0"),
        setting("LIMIT", "<3"),
        setting("PIP_NO_BINARY", "more"),
        lambda index, monkeypatch: Path("libdb.so.9").write_bytes(library("libdb.so.9", "db_new")),
        newer_page,
        new_gpu,
    ],
)
def test_an_earlier_answer_gives_way_to_any_change(lasting, lock, monkeypatch, tmp_path, change):
    lasting.add(package("db", "1.0", module(uses="db_new", needs=["libdb.so.9"])), gpu_torch("2.6.0", "sm_80"))
    tree(tmp_path, {"included.in": "more", "pins.txt": "", "rules.toml": "format = 1"})
    monkeypatch.setenv("LIMIT", "<9")
    monkeypatch.setenv("PIP_CONSTRAINT", "pins.txt")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    def answer():
        return lock("addon\ndb\ntorch\ncore${LIMIT}\n-r included.in", "--dry-run", "--json", "--rules=rules.toml")

    before = answer()
    assert (before.code, answer()) == (0, before)
    change(lasting, monkeypatch)
    after = answer()
    monkeypatch.setenv("ABISOLVE_CACHE_DIR", str(tmp_path / "empty"))
    assert before != after == answer()


@pytest.mark.parametrize("requirement", ["-f wheels\nown", "-i wheels\nown", "./wheels/own/own-1.0-py3-none-any.whl"])
def test_what_lies_in_a_folder_is_always_read_again(lasting, lock, requirement):
    def answer(*requires):
        for folder in ("wheels", "wheels/own"):
            wheel("own", requires=requires).save(Path(folder))
        return lock(f"{requirement}\n--extra-index-url {lasting.url}", "--dry-run").out

    assert "\nmore==" not in answer()
    assert "\nmore==" in answer("more")


def test_a_project_that_comes_to_an_index_folder_is_noticed(lasting, lock):
    Path("wheels").mkdir()
    assert "\nmore==2.0" in lock("--extra-index-url wheels\nmore", "--dry-run").out
    wheel("more", "3.0").save(Path("wheels/more"))
    assert "\nmore==3.0" in lock("--extra-index-url wheels\nmore", "--dry-run").out


def test_an_index_folder_that_has_gone_is_noticed(lasting, lock):
    Path("wheels").mkdir()
    assert [lock("--extra-index-url wheels\nmore", "--dry-run").code for _ in range(2)] == [0, 0]
    Path("wheels").rmdir()
    assert lock("--extra-index-url wheels\nmore", "--dry-run").code == 2


def test_a_recording_misses_nothing_when_another_ends_meanwhile(monkeypatch):
    first, plain = reads.recording(), reads.stamp
    first.__enter__()
    with reads.recording() as second:
        monkeypatch.setattr(reads, "stamp", lambda path: first.gen.close() or plain(path))
        list(Path().iterdir())
    assert "." in second.paths


def solves(monkeypatch, read=lambda session: None):
    """A list that grows with each solve. Each first calls `read`, as a new feature might."""
    done, plain = [], new_lock.new_lock
    monkeypatch.setattr(
        new_lock, "new_lock", lambda session, *rest: done.append(read(session)) or plain(session, *rest)
    )
    return done


@pytest.mark.parametrize(
    "read",
    [
        lambda session: Path("extra/input.txt").read_text(),
        lambda session: session.readers.submit(Path("extra/input.txt").read_bytes).result(),
        lambda session: list(Path("extra").iterdir()),
    ],
    ids=["file", "file in a thread", "folder"],
)
def test_a_newly_read_input_needs_no_flag(lasting, lock, monkeypatch, read):
    done = solves(monkeypatch, read)
    tree("extra", {"input.txt": "first"})
    assert lock("addon", "--dry-run") == lock("addon", "--dry-run")
    assert len(done) == 1
    tree("extra", {"input.txt": "the second", "more.txt": ""})
    assert (lock("addon", "--dry-run").code, len(done)) == (0, 2)


@pytest.mark.parametrize("what", ["URL", "program", "cache key"])
def test_no_answer_is_kept_that_rests_on_what_cannot_be_checked(lasting, lock, monkeypatch, what):
    lasting.pages["/notes.txt"] = b"notes"
    ways = {
        "URL": lambda session: session.http.read(f"{lasting.root}/notes.txt", 100),
        "program": lambda session: subprocess.run([sys.executable, "-c", ""]),
        "cache key": lambda session: session.database.get("feature:key", "row"),
    }
    done = solves(monkeypatch, ways[what])
    assert [lock("addon", "--dry-run").code for _ in range(2)] == [0, 0]
    assert len(done) == 2


def test_an_answer_for_a_detected_gpu_is_recalled(lasting, lock, monkeypatch, tmp_path):
    lasting.add(gpu_torch("2.6.0", "sm_80"))
    lasting.side_files = True
    new_gpu(lasting, monkeypatch)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    done = solves(monkeypatch)
    assert lock("torch", "--dry-run") == lock("torch", "--dry-run")
    assert len(done) == 1


@pytest.mark.parametrize("options", [["pyproject.toml"], ["r.in", "--platforms=linux,windows", "--rules=rules.toml"]])
def test_an_answer_for_other_inputs_is_recalled(lasting, abisolve, monkeypatch, options):
    project = '[project]\nname = "app"\nversion = "1"\ndependencies = ["more"]\n'
    uv = '[tool.uv]\noverride-dependencies = ["more<2"]\n'
    tree(".", {"pyproject.toml": project + uv, "r.in": "more", "rules.toml": "format = 1"})
    done = solves(monkeypatch)
    assert [abisolve("lock", *options, "-o", "pylock.toml").code for _ in range(3)] == [0, 0, 0]
    assert len(done) == 2  # the second run is the first to have an earlier lock


def test_an_installed_environment_is_always_read_again(lasting, lock, monkeypatch):
    done, python = solves(monkeypatch), Environment("env", wheel("more", "1.0")).python
    assert [lock("more", "--dry-run", "--keep-installed", "--python", python).code for _ in range(2)] == [0, 0]
    assert len(done) == 2


@pytest.mark.parametrize("seed", range(6))
def test_a_random_world_has_one_lock_with_and_without_each_short_cut(index, lock, abisolve, monkeypatch, seed):
    chance = random.Random(seed)
    index.side_files = chance.random() < 0.5
    for number in range(1, 13):
        index.add(core(f"{number}.0", " ".join(chance.sample(["core_a", "core_b", "core_c"], 1 + (number < 5)))))
        index.add(wheel("engine", f"{number}.0"), wheel("client", f"{number}.0", requires=[f"engine=={number}.0"]))
    for name in ("first", "second"):
        for version in ("1.0", "2.0", "3.0"):
            requires = ["core", f"engine<{chance.randint(2, 13)}"]
            index.add(addon(version, f"core_{chance.choice('abc')}", name, requires))

    def answer(cache, *options):
        return lock("client\nfirst\nsecond", "--dry-run", "--json", "--cache-dir", cache, *options)

    assert abisolve("crawl", "core", "first", "second", "--workers=1", "-o", "symbols").code == 0
    answers = [answer("ahead"), answer("ahead", "--offline"), answer("indexed", "--symbol-index=symbols")]
    monkeypatch.setenv("ABISOLVE_NO_READ_AHEAD", "1")
    plain = answer("plain")
    assert (plain.code, answers) == (0, [plain] * 3)


def test_few_releases_are_read_ahead_where_each_is_dear(index, lock):
    filler = random.Random(0).randbytes(1_500_000)
    for number in range(1, 21):
        padded = library("libcore.so", "core_a core_b" if number <= 17 else "core_a") + filler
        files = {f"core/lib/{name}": padded for name in ("libcore.so", "libmore.so", "libmost.so")}
        ext = module(needs=["libcore.so"], rpath="$ORIGIN/lib")
        index.add(package("core", f"{number}.0", ext, files))
    index.add(addon("1.0", "core_b"))
    assert lock("addon").pins["core"] == "17.0"
    assert sum(index.sent(dist) > len(filler) for dist in index.folders["simple"].values()) <= 7


def test_the_pages_of_a_tree_are_asked_for_side_by_side(index, lock):
    """Each leaf's page is held back until all four have been asked for, which one request at a time would never do."""
    index.add(wheel("top", requires=["left", "right"]), *(wheel(f"leaf{number}") for number in range(4)))
    index.add(wheel("left", requires=["leaf0", "leaf1"]), wheel("right", requires=["leaf2", "leaf3"]))
    together = threading.Barrier(4, timeout=30)
    index.intercept = lambda handler: handler.path.startswith("/simple/leaf") and together.wait() < 0
    assert (len(lock("top").pins), together.broken) == (7, False)
