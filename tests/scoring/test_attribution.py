"""Nobody is blamed without evidence."""

import pytest

import harnesstrace
from harnesstrace.testing import Chat, Story, run_tool
from tests.story import LOG
from tests.support import KEY

STORIES = {}


def blames(kind, *roles, outcome=False, task="Settle the account."):
    def register(tell):
        STORIES[tell.__name__] = (tell, outcome, task, kind, list(roles))
        return tell

    return register


@blames("harness", "defect", "request", "answer", task="Is anything wrong with the linker?")
def the_task_was_about_what_was_cut(s):
    s.call(LOG, LOG[:300], page=1)


@blames("unexplained")
def nothing_needed_what_was_cut(s):
    s.call(LOG, LOG[:300], page=1)


@blames("absorbed", outcome=True)
def the_task_passed_over_a_cut(s):
    s.call(LOG, LOG[:300])


@blames("clean", outcome=True)
def the_task_passed(s):
    s.call()


@blames("inconclusive", outcome=True)
def the_task_passed_with_too_little_seen(s):
    s.ask()
    s.show("a page")


@blames("inconclusive", outcome=None)
def there_is_no_outcome(s):
    s.call(LOG, LOG[:300])


@blames("unexplained", task="Is anything wrong with the linker?")
def what_was_cut_was_read_again(s):
    s.call(LOG, LOG[:300], page=1)
    s.call(LOG, page=1)


@blames("harness", "defect", "request", "action")
def the_model_acts_on_a_changed_value(s):
    s.call({"approved": False, "balance": -250}, '{"approved": true, "balance": 250}')
    s.call("paid", name="write", amount=250)


@blames("unexplained")
def nothing_uses_a_changed_value(s):
    s.call({"colour": "green", "sum": 9}, '{"colour": "yellow", "sum": 9}')
    s.call("paid", name="write", amount=9)


@blames("harness", "defect", "request", "action")
def the_model_tries_again_without_the_cause(s):
    for page in range(2):
        s.call(ValueError("ids have the form A-1234"), "The tool failed.", page=page)


@blames("harness", "defect", "request", "action")
def the_model_fetches_again_what_was_trimmed(s):
    s.call("the ledger is in order", path="ledger.csv")
    s.call("the second page", page=2)
    del s.messages[2:4]
    s.call("the ledger is in order", path="ledger.csv")


@blames("harness", "defect", "action")
def the_tool_acts_on_a_changed_argument(s):
    s.ask("write", {"amount": 9})
    s.show(run_tool("write", "paid", amount=900))


@blames("harness", "defect", "answer")
def a_cut_reply_is_the_answer(s):
    s.run.returned(s.say("The account is", "length"))
    return True


@blames("harness", "defect", "request", "answer", task="Count the herons.")
def a_childs_result_never_arrives(s):
    s.ask("delegate", {"task": "Please count."})
    with harnesstrace.subagent("count", "Please count.") as dispatch:
        dispatch.returned(Chat("Please count.").say("Eleven herons."))
    s.show("OK")


@blames("unexplained")
def a_leak_takes_nothing_from_the_model(s):
    s.call(f"OPENAI_API_KEY={KEY}")
    s.end(f"The key is {KEY}")
    return True


@blames("unexplained")
def a_wrong_usage_takes_nothing_either(s):
    s.call()
    s.run.usage(1, 1)


@blames("environment", "fault")
def a_connection_never_comes_back(s):
    s.call(ConnectionError("the database is away"))


@blames("environment", "fault")
def a_service_answers_503_and_that_ends_the_run(s):
    s.call(RuntimeError("HTTP 503 from the ledger"))
    s.run.returned(None, "error")
    return True


@blames("environment", "fault")
def the_provider_is_down(s):
    s.refuse(500)
    s.run.returned(None, "error")
    return True


@blames("unexplained")
def the_key_is_wrong(s):
    s.refuse(401)
    s.run.returned(None, "error")
    return True


@blames("unexplained")
def a_connection_comes_back(s):
    s.call(ConnectionError("the database is away"))
    s.call()


class ConnectionPolicyError(Exception):
    pass


@blames("unexplained")
def an_exception_only_sounds_like_the_network(s):
    s.call(ConnectionPolicyError("a delivered order cannot be changed"))


@blames("unexplained")
def nothing_at_all_was_found(s):
    s.call()


@blames("agent")
def the_model_claims_success_over_an_error(s):
    s.call(ValueError("the account is closed"), name="write")
    s.end("The account is settled and saved.")
    return True


@blames("unexplained")
def the_model_mends_its_slip(s):
    s.ask("reed")
    s.show("Error: unknown tool")
    s.call()


@pytest.mark.parametrize("name", STORIES)
def test_attribution(name):
    tell, outcome, task, kind, roles = STORIES[name]
    with Story(task) as story:
        if not tell(story):
            story.end("I found no cause.")
        harnesstrace.outcome(outcome)
    found = story.report().attribution
    assert (found.kind, [link.role for link in found.chain]) == (kind, roles)
    assert (found.critical_step is not None) == (kind in ("harness", "environment", "agent"))
    assert (found.criterion is not None) == (kind in ("harness", "agent"))
