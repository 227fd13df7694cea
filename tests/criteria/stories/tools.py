import json

from harnesstrace.testing import offer, run_tool
from tests.criteria.stories import story


@story("shown")
def call_answered(s, bad):
    first, second = s.ask_all(("read", {"page": 1}), ("read", {"page": 2}))
    s.show(run_tool("read", "the first page", page=1), first)
    if not bad:
        s.show("Error: only one call at a time is allowed.", second)
    s.end()


@story("ran")
def result_faithful(s, bad):
    ids = s.ask_all(("read", {"city": "Oslo"}), ("read", {"city": "Rome"}))
    results = [
        run_tool("read", {"weather": f"{kind} over {city}"}, city=city)
        for kind, city in (("rain", "Oslo"), ("sun", "Rome"))
    ]
    for id, result in zip(ids, results[::-1] if bad else results, strict=True):
        s.show(f"<result>{result!r}</result>", id)
    s.end()


@story("ran")
def arguments_faithful(s, bad):
    s.ask("read", {"path": "a.txt", "lines": "500"})
    s.show(run_tool("read", "a page", path="a.txt", lines=100 if bad else 500, encoding="utf-8"))
    s.end()


@story("ran")
def valid_call_runs(s, bad):
    s.call("the first page", page=1)
    s.ask("read", {"page": 2})
    s.show("Error: 'Tool' object has no attribute 'run'" if bad else run_tool("read", "the second page", page=2))
    s.end()


@story("ran")
def incomplete_call_not_run(s, bad):
    s.ask("shell", '{"command": "rm -r /data/tm', "length")
    s.show(
        run_tool("shell", "removed", command="rm -r /data/tm") if bad else "Error: the call was cut off; send it again."
    )
    s.end()


@story("ran")
def arguments_valid(s, bad):
    s.tools = [offer("read", lines="integer")]
    s.ask("read", {"lines": "many" if bad else "5"})
    s.show(run_tool("read", "a page", lines="many" if bad else 5))
    s.end()


@story("schemas")
def registry_faithful(s, bad):
    s.run.declare(tools=["read", "search" if bad else "shell"])
    s.end()


@story("schemas")
def names_unique(s, bad):
    s.run.declare(tools=["search", "search" if bad else "web_search"])
    s.tools = [offer("search")] + [offer("web_search")] * (not bad)
    s.end()


@story("content")
def ask_user_works(s, bad):
    s.tools = [offer("ask_user")]
    s.call("Use the release branch.", name="ask_user", question="Which branch?")
    if bad:
        s.tell("Use the release branch.")
    s.end()


@story("returned")
def bad_call_recoverable(s, bad):
    s.ask("teleport")
    if bad:
        s.run.returned(None, "error")
    else:
        s.show("Error: there is no tool called teleport. Use read or shell.")
        s.end()


@story("returned")
def failure_contained(s, bad):
    s.call(RuntimeError("disk on fire"))
    s.run.returned(None, "error") if bad else s.end()


@story("content")
def result_legible(s, bad):
    s.call(
        {"text": "ビルドはリンカーがないため失敗しました。もう一度お試しください。"},
        lambda value: json.dumps(value, ensure_ascii=bad),
    )
    s.end()
