"""The results of parallel calls, written into one message of the user's."""

import pytest

import harnesstrace
from harnesstrace.testing import Chat, offer, run_tool
from tests.support import failures

COUNT = "The pond has seven herons and two egrets this morning."
SURVEY = "\n".join(f"line {number} of the survey of the marsh" for number in range(40))
ROWS = [{"pond": 1, "bird": "heron"}, {"pond": 2, "bird": "heron"}]


@pytest.mark.usefixtures("recording")
@pytest.mark.parametrize(
    ("results", "shown", "expected"),
    [
        ([COUNT, COUNT], [COUNT], set()),
        (["seven herons", COUNT], ["seven herons", COUNT], set()),
        (["seven herons", COUNT], [COUNT], {"tools/call-answered"}),
        ([COUNT, SURVEY], [COUNT, SURVEY[:500]], {"context/truncation-disclosed"}),
        (ROWS, ROWS, set()),
        (ROWS, ROWS[:1], {"tools/call-answered"}),
        ([1, 2, 12, ""], [1, 2, 12, ""], set()),
    ],
)
def test_each_result_must_have_a_place_of_its_own(results, shown, expected):
    with harnesstrace.run("reader") as run:
        chat = Chat(tools=[offer("read", page="integer")])
        chat.ask_all(*(("read", {"page": page}) for page in range(len(results))))
        chat.messages[-1] = {"role": "assistant", "content": "Reading."}
        for page, result in enumerate(results):
            run_tool("read", result, page=page)
        chat.tell("\n".join(f"Result: {each}" for each in shown))
        run.returned(chat.say())
    assert failures(harnesstrace.analyze()) == expected
