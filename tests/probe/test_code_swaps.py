"""How the probe reaches a function that nothing declares."""

import asyncio
import contextlib
import inspect
import pickle

import cloudpickle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnesstrace.probe.stubs import code_swaps
from tests.support import python

pytestmark = pytest.mark.usefixtures("recording")


@contextlib.contextmanager
def swapped(function, observer):
    code_swaps.swap_in(function, observer)
    try:
        yield
    finally:
        code_swaps.swap_out(function)


def test_a_closure_can_be_pickled_by_value_while_it_is_watched():
    def double(number):
        return 2 * number

    with swapped(double, lambda call: iter([None])):
        assert pickle.loads(cloudpickle.dumps(double))(4) == 8


def test_a_second_swap_leaves_the_first_observer():
    seen = []

    def double(number):
        return 2 * number

    with swapped(double, lambda call: iter([seen.append("first")])):
        assert not code_swaps.swap_in(double, lambda call: iter([seen.append("second")]))
        assert double(4) == 8
    assert (double(4), seen) == (8, ["first"])


@given(
    st.sampled_from(["", "a", "a, /", "a, b=2", "a, /, b, *c", "*, a=1", "a, *b, c=3, **d", "**d"]),
    st.sampled_from([("def", "return"), ("async def", "return"), ("def", "yield")]),
    st.lists(st.integers(), max_size=3),
    st.dictionaries(st.sampled_from("abcx"), st.integers()),
)
def test_any_function_behaves_the_same_while_it_is_watched(parameters, kind, args, kwargs):
    namespace, seen = {}, []
    exec(f"def make(held):\n {kind[0]} f({parameters}):\n  {kind[1]} held, dict(locals())\n return f", namespace)
    function = namespace["make"]("a cell")

    def outcome():
        try:
            made = function(*args, **kwargs)
        except TypeError as error:
            return str(error)
        return asyncio.run(made) if inspect.iscoroutine(made) else list(made)

    alone = outcome()
    with swapped(function, lambda call: iter([seen.append(call)])):
        assert outcome() == alone
    assert len(seen) == (not isinstance(alone, str))


def test_a_search_of_the_heap_keeps_nothing_alive_and_calls_no_audit_hook_for_each_object():
    source = """
        import gc, sys, weakref
        from harnesstrace.probe.stubs import heap
        class Held: pass
        gc.disable()
        held, events = Held(), []
        alive = weakref.ref(held)
        sys.addaudithook(lambda event, _: events.append(event))
        found = held in heap.on_the_heap().objects
        del held
        print(found, alive(), len(events) < 100)
    """
    assert python(source).stdout.split() == ["True", "None", "True"]
