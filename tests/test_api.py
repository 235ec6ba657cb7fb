"""The library, and the examples in its documentation."""

import asyncio
import dataclasses
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import abisolve as api
from kit.wheels import addon, wheel

ROOT = Path(__file__).parents[1]


def script(*words):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)


def test_a_lock_inside_an_event_loop_prints_and_writes_nothing(cores, capfd):
    cores.add(addon("2.0", "core_b"))
    events = []

    async def caller():
        return api.lock(api.LockRequest(requirements=["addon"]), events.append)

    result = asyncio.run(caller())
    assert [(p.name, p.version, p.moved_from) for p in result.packages] == [
        ("addon", "2.0", None),
        ("core", "3.0", "4.0"),
    ]
    assert result.report.ok
    assert any(event.task == "reading core 3.0" and event.done == event.total for event in events)
    assert capfd.readouterr() == ("", "")
    assert not list(Path().glob("*.txt"))


def test_requests_in_several_threads_do_not_disturb_each_other(cores):
    cores.add(addon("2.0", "core_b"))
    requests = [api.LockRequest(requirements=["addon"], settings=api.Settings(no_abi=n % 2 == 1)) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert [result.packages[1].version for result in pool.map(api.lock, requests)] == ["3.0", "4.0"] * 2


def test_errors_carry_data(cores):
    cores.add(addon("2.0", "core_b"))
    with pytest.raises(api.NoSolutionError) as refusal:
        api.lock(api.LockRequest(requirements=["addon", "core==4.0"]))
    (fault,) = refusal.value.faults
    assert (fault.distribution, fault.providers, fault.symbols) == ("addon", ("core",), ("core_b",))
    assert "core==3.0" in refusal.value.hint
    with pytest.raises(api.InputError) as bad:
        api.lock(api.LockRequest(requirements=["core", "addon>>1"]))
    assert bad.value.place == "requirements:2"
    cores.intercept = lambda handler: handler.reply(503)
    with pytest.raises(api.AccessError) as down:
        api.inspect(api.InspectRequest(wheel="core", settings=api.Settings(retries=0)))
    assert (down.value.url, down.value.status) == (f"{cores.url}/core/", 503)
    with pytest.raises(api.InputError, match="takes a list"):
        api.LockRequest(requirements="core")


def test_every_public_name_and_field_is_documented():
    page = (ROOT / "docs/reference/api.md").read_text()
    values = [getattr(api, name) for name in api.__all__ if name != "Settings"]
    fields = {field.name for value in values if dataclasses.is_dataclass(value) for field in dataclasses.fields(value)}
    assert [name for name in (*api.__all__, *sorted(fields)) if not re.search(rf"`{name}\b", page)] == []


def test_the_examples_on_the_api_page_run(cores):
    cores.add(addon("2.0", "core_b"))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/api.md").read_text(), re.DOTALL)
    code = "".join(blocks).replace("torchtext==0.18.0", "addon==2.0").replace("torch==2.5.1", "core==4.0")
    done = script("-c", code.replace("torchtext", "addon"))
    assert (done.stderr, "core 3.0" in done.stdout, "core_b" in done.stdout) == ("", True, True)


@pytest.mark.parametrize(("pin", "code"), [("core==3.0", 0), ("core", 1)])
def test_the_example_that_checks_a_plan(cores, pin, code):
    cores.add(addon("2.0", "core_b"))
    done = script(ROOT / "examples/embedding/check_plan.py", "addon", pin)
    assert (done.returncode, "core_b" in done.stdout) == (code, bool(code))


@pytest.mark.parametrize(
    ("requirements", "said"),
    [
        ("core zeta", "core==3.0\nzeta==2.0\n"),
        ("core==1.0 zeta", "core==1.0\nzeta==1.0\n"),
        ("core==4.0 zeta", "found no candidates that link; zeta 2.0"),
    ],
)
def test_the_example_with_a_resolver_of_its_own(cores, requirements, said):
    cores.add(addon("2.0", "core_b", "zeta"), addon("1.0", "core_a", "zeta"), wheel("zeta", "0.5"))
    for dist in cores.folders["simple"].values():
        dist.save(Path("wheels"))
    done = script(ROOT / "examples/embedding/own_resolver.py", "wheels", *requirements.split())
    assert (done.stdout + done.stderr).startswith(said)


def test_a_warm_run_imports_no_heavy_library(cores, lock):
    lock("core")
    ours = {"abisolve.link.analysis", "abisolve.facts.extract"}
    heavy = {"httpx", "elftools", "rich", "rattler", "yaml", "ssl", *ours}
    code = f"import sys, abisolve.cli as c; assert not c.main(['lock', '--offline']); print({heavy} & {{*sys.modules}})"
    assert script("-c", code).stdout == "set()\n"
