"""Where two releases call for a bound on one package, the comment names the one that holds it lower."""

import pytest

from abisolve.model.bounds import Bound, Holder
from abisolve.projects.planning import one_per_package
from kit.managers import Project, bounds
from kit.wheels import addon, core


@pytest.mark.parametrize(("first", "second"), [("early", "late"), ("late", "early")])
def test_the_comment_names_the_holder_of_the_lower_ceiling(index, abisolve, monkeypatch, first, second):
    index.add(core("1.0", "core_a core_b"), core("2.0", "core_b"), core("2.3", "core_c"))
    index.add(addon("1.0", "core_a", "early"), addon("1.0", "core_b", "late"))
    uv = Project("uv", index, monkeypatch)
    extras = f'[project.optional-dependencies]\na = ["{first}"]\nb = ["{second}"]\n'
    uv.write(more=extras + '[tool.uv]\nconflicts = [[{extra = "a"}, {extra = "b"}]]\n')
    assert bounds(abisolve("fix", "uv.lock", "--json")) == {"core<2": "added"}
    assert "held by early 1.0: early/_ext" in uv.manifest.read_text()


@pytest.mark.parametrize(("lower", "higher"), [("<2", "<2.3"), ("<2", "<20"), ("<2", "<=2"), ("<=2.9", "<2.10")])
def test_the_order_of_two_bounds_does_not_matter(lower, higher):
    low = Bound("core", lower, holder=Holder("early", "1.0"), reason="it needs core_a")
    high = Bound("core", higher, holder=Holder("late", "1.0"), reason="it needs core_b")
    assert one_per_package([low, high]) == one_per_package([high, low]) == [low]
