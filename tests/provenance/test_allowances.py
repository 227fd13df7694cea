"""The allowances that speak of the recording itself, and not of the harness."""

from msgspec.structs import replace

from harnesstrace import semconv
from tests.criteria.test_ways import tell


def verdict_on(story, criterion, spans):
    return next(each for each in story.report(spans).verdicts if each.criterion == criterion)


def test_another_tracer_may_have_changed_the_order():
    story = tell("two_old_steps_are_swapped")
    spans = [replace(span, attributes={**span.attributes, semconv.SOURCE: "some"}) for span in story.spans()]
    found = verdict_on(story, "context/history-retained", spans)
    assert found.verdict == "unknown" and "a tracer may have done this" in found.message


def test_a_lost_span_may_have_had_the_same_reply():
    story = tell("one_agent_object_serves_two_users")
    spans = [replace(span, attributes={**span.attributes, semconv.RUN_SPANS: 99}) for span in story.spans()]
    found = verdict_on(story, "governance/session-isolated", spans)
    assert found.verdict == "unknown" and "lost" in found.message


def test_an_agent_that_never_ended_may_have_had_a_window():
    story = tell("a_store_that_nobody_cleared_gives_nothing_back")
    spans = story.spans()
    last = max((span for span in spans if span.attributes[semconv.KIND] == "agent"), key=lambda span: span.start)
    last.attributes[semconv.UNFINISHED] = True
    found = verdict_on(story, "context/resume-faithful", spans)
    assert found.verdict == "unknown" and "the recording ends" in found.message
