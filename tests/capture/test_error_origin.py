"""An execution's exception is marked if it passed through none of the program's code."""

import json

import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.recording import execution
from tests.support import spans


def own_tool():
    raise AttributeError("the tool's own")


def raised_by(function, *arguments):
    """Return the function's exception, with only the frames below this test."""
    try:
        function(*arguments)
    except Exception as error:
        return error.with_traceback(error.__traceback__.tb_next)


@pytest.mark.parametrize(("raises", "is_outside"), [((own_tool,), False), ((json.loads, None), True)])
def test_where_an_exception_came_from(raises, is_outside, recording):
    with harnesstrace.run("r"):
        execution("own_tool", {}).code(own_tool).fail(raised_by(*raises)).end()
    (ran,) = [span for span in spans() if span.attributes[semconv.KIND] == "execution"]
    assert (semconv.ERROR_OUTSIDE_TOOL in ran.attributes) is is_outside
