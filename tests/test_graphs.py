"""A few of the random graphs that benchmarks/graphs.py runs by the thousand."""

import pytest

from kit import graphs


@pytest.mark.parametrize("kind", [graphs.tangled, graphs.packaged])
def test_the_model_agrees_with_glibc(kind, tmp_path):
    seen = set()
    for seed in range(25):
        ours, theirs = kind(seed, tmp_path / str(seed))
        assert not graphs.disagreement(ours, theirs), seed
        seen.update(outcome == "ok" for outcome in theirs)
    assert seen == {True, False}
