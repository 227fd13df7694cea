"""Less evidence may give less, but never a finding that the whole recording does not."""

import pytest

from tests.criteria.stories import CASES, told
from tests.criteria.test_ways import tell
from tests.criteria.ways import WAYS
from tests.support import false_findings


@pytest.mark.parametrize("bad", [True, False])
@pytest.mark.parametrize("criterion", CASES)
def test_a_journal_that_is_cut_off_at_any_line_gives_no_false_finding(criterion, bad):
    assert false_findings(**told(criterion, bad, journal=True).policy) == {}


@pytest.mark.parametrize("name", WAYS)
@pytest.mark.lengthy
def test_nor_does_that_of_any_other_story(name):
    assert false_findings(**tell(name, journal=True).policy) == {}


@pytest.mark.parametrize("view", ["ran", "content", "shown", "returned"])
@pytest.mark.parametrize("criterion", CASES)
def test_with_a_view_missing_coverage_does_not_rise_and_no_defect_passes(criterion, view):
    story = told(criterion, bad=True)
    whole, poorer = story.report(), story.report(story.without(view))
    assert (poorer.coverage or 0) <= whole.coverage
    assert next(each for each in poorer.verdicts if each.criterion == criterion).verdict in ("fail", "unknown")
    assert {each.criterion for each in poorer.failures} <= {criterion}
