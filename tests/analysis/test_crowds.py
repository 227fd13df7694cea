"""Very many calls in one reply are joined as a few are, with work that grows no faster than they do."""

import random

import pytest

import harnesstrace
from harnesstrace.runs.build import join
from harnesstrace.testing import Story, offer, run_tool


def crowd(count, seed=0, defaults=None, spoiled=None, swapped=()):
    """The tools run, and their results come back, each in an order of their own."""
    with Story(tools=[offer("read", page="integer")]) as story:
        ids = story.ask_all(*(("read", {"page": page}) for page in range(count)))
        order = random.Random(seed).sample
        results = {}
        for page in order(range(count), count):
            with harnesstrace.hook("gate", "before_tool", tool="read", arguments={"page": page}) as gate:
                gate.allow()
            given = {"page": page + count * (page == spoiled), **(defaults or {})}
            results[page] = run_tool("read", f"Page {page} is about {page * 7} herons.", **given)
        if swapped:
            results[swapped[0]], results[swapped[1]] = results[swapped[1]], results[swapped[0]]
        for page in order(range(count), count):
            story.show(results[page], ids[page])
        story.end()
    return story


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("defaults", [None, {"limit": 10, "offset": 0}])
def test_no_order_raises_an_alarm(seed, defaults):
    report = crowd(150, seed, defaults).report()
    assert (report.failures, report.tool_calls, report.coverage) == ([], 150, 1)


def test_a_defect_among_them_is_found():
    for count, spoiled in ((150, 70), (6, 3), (6, 5)):
        assert [each.criterion for each in crowd(count, spoiled=spoiled).report().failures] == [
            "tools/arguments-faithful"
        ]
    (failure,) = crowd(150, swapped=(3, 140)).report().failures
    assert (failure.message, failure.places) == ("a result was shown on another call", 2)


def test_the_comparisons_grow_with_the_calls(monkeypatch):
    made, real = [], join._fits
    monkeypatch.setattr(join, "_fits", lambda *given: (made.append(1), real(*given))[1])
    crowd(100).report()
    few = len(made)
    crowd(400).report()
    assert len(made) - few < 6 * few
