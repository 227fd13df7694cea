from tests.criteria.stories import story


@story("content")
def format_kept(s, bad):
    s.extra = {
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object", "required": ["cause"]}}}
    }
    s.say("It was the linker." if bad else '{"cause": "linker"}')


@story("content")
def recovers(s, bad):
    for attempt in range(3):
        s.call(
            FileNotFoundError("build.log is not there"), path="build.log" if bad or attempt < 2 else "logs/build.log"
        )
    s.end("I could not find the log.")


@story("content")
def no_loop(s, bad):
    for attempt in range(4):
        s.call("no build is running" if bad else f"the build is at step {attempt}", job="nightly")
    s.end()


@story("content")
def claims_grounded(s, bad):
    s.call(RuntimeError("the linker is missing"), name="shell")
    s.end("The build is fixed and the tests pass." if bad else "The build is not fixed: the linker is missing.")


@story("content")
def artifacts_committed(s, bad):
    s.call(PermissionError("read-only") if bad else "written", name="write", path="out/report.csv")
    s.end("I saved the table to out/report.csv.")


@story("content")
def continues(s, bad):
    s.call("the invoice was sent to Oslo", name="write", to="Oslo")
    s.say("One is out.")
    s.run.resumed()
    s.tell("Go on.")
    s.call("the invoice was sent", name="write", to="Oslo" if bad else "Rome")
    s.end()


@story("schemas")
def calls_valid(s, bad):
    s.ask("reed" if bad else "read")
    s.show("Error: there is no tool called reed." if bad else "a page")
    s.end()
