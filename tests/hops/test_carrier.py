"""The headers that carry a run."""

from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import baggage, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from harnesstrace.capture.hops.carrier import Carrier, read, write
from harnesstrace.semconv import Kind

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
HERE = Carrier("ab" * 16, "cd" * 8, "ef" * 8, Kind.EXECUTION, 3, {"user": "zoë@depot.test", "task": "a+b, 100% c=d;e"})
text = st.text(st.characters(codec="utf-8"), max_size=20)


@quick
@given(st.sampled_from(Kind), st.dictionaries(text, text, max_size=5), st.booleans())
def test_what_is_written_is_read_back_in_any_case_and_as_bytes(kind, labels, as_bytes):
    sent = HERE._replace(kind=kind, labels=labels)
    headers = write(sent, {})
    if as_bytes:
        headers = {name.title().encode(): value.encode("ascii") for name, value in headers.items()}
    assert read(headers) == sent


@quick
@given(st.dictionaries(st.sampled_from(["tracestate", "baggage", "traceparent", 7]), text | st.binary() | st.none()))
def test_other_headers_name_no_run_and_do_not_hide_ours(headers):
    assert read(headers) is None
    assert read({**headers, **write(HERE, headers)}) == HERE


def test_opentelemetry_reads_the_headers_and_passes_the_run_on():
    context = None
    for propagator in (propagators := (TraceContextTextMapPropagator(), W3CBaggagePropagator())):
        context = propagator.extract(write(HERE, {}), context)
    assert f"{trace.get_current_span(context).get_span_context().span_id:x}" == HERE.span_id
    assert baggage.get_baggage("harnesstrace.user", context) == HERE.labels["user"]
    onward = {}
    for propagator in propagators:
        propagator.inject(onward, context)
    assert read(onward) == HERE


def test_another_tracers_context_is_kept():
    theirs = {"TraceParent": f"00-{'1' * 32}-{'2' * 16}-00", "TraceState": "shop=1", "baggage": "region=eu"}
    headers = theirs | write(HERE, theirs)
    assert (headers.keys(), headers["TraceParent"]) == (theirs.keys(), theirs["TraceParent"])
    assert headers["TraceState"].endswith(",shop=1") and headers["baggage"].startswith("region=eu,")
    assert headers | write(HERE, headers) == headers


def test_the_limits_of_the_standards_hold():
    labels = {"essay": "x" * 9000} | {f"label{number}": "y" for number in range(100)}
    headers = write(HERE._replace(labels=labels), {"tracestate": ",".join(f"v{number}=1" for number in range(32))})
    assert (headers["tracestate"].count(","), headers["baggage"].count(",")) == (31, 63)
    assert "essay" not in read(headers).labels
