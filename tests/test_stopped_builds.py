"""Projects that a backend's index once built, and whose later releases are on the usual indexes alone."""

import pytest

from kit.torches import cuda, extension, torch
from kit.wheels import wheel


@pytest.fixture
def backend(lock, servers, index):
    pytorch = servers()
    pytorch.like_pytorch()
    last = extension("feeder", "0.9.0+cpu", upload_time="2024-10-01T00:00:00Z")
    pytorch.add(torch("2.5.0+cpu"), last, folder="whl/cpu")
    index.add(cuda("9.0"))
    return lambda *words: lock(*words, "--torch-backend=cpu", f"--torch-index-url={pytorch.root}/whl")


@pytest.mark.parametrize("requirement", ["feeder", "feeder>=0.11"])
def test_a_later_pure_release_is_taken(index, backend, abisolve, requirement):
    index.add(extension("feeder", "0.9.0"), wheel("feeder", "0.11.0", requires=["torch"]))
    outcome = backend(requirement)
    assert outcome.pins == {"feeder": "0.11.0", "torch": "2.5.0+cpu"}
    assert "never built" not in outcome.err
    assert abisolve("check", "requirements.txt").code == 0
    assert outcome.runs("import feeder, torch")


def test_the_backends_build_is_still_taken_for_its_release(index, backend):
    index.add(wheel("feeder", "0.9.0"), wheel("feeder", "0.11.0"))
    assert backend("feeder<0.10").pins["feeder"] == "0.9.0+cpu"
    assert backend("feeder", "-U").pins["feeder"] == "0.11.0"


@pytest.mark.parametrize(
    "later",
    [
        pytest.param(lambda: [extension("feeder", "0.9.0"), extension("feeder", "0.11.0")], id="a native release"),
        pytest.param(
            lambda: [extension("feeder", "0.9.0"), extension("feeder", "0.11.0"), wheel("feeder", "0.11.0")],
            id="the pure fallback of a native release",
        ),
        pytest.param(lambda: [wheel("feeder", "99")], id="an unrelated project"),
        pytest.param(
            lambda: [wheel("feeder", v, requires=["torch"], upload_time="2026-01-01T00:00:00Z") for v in ("0.9", "99")],
            id="a name that was taken afterwards",
        ),
    ],
)
def test_nothing_else_displaces_the_build(index, backend, later):
    index.add(*later())
    assert backend("feeder").pins["feeder"] == "0.9.0+cpu"
    assert backend("feeder>0.10").code == 1


def test_torch_itself_is_never_displaced(index, backend):
    index.add(wheel("torch", "2.5.0"), wheel("torch", "99"))
    assert backend("torch").pins == {"torch": "2.5.0+cpu"}
