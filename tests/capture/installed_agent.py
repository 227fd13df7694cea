"""The ways in which applications define and dispatch a tool that is called `ledger`. Tests load this as installed code.

Each function in `WAYS` dispatches a call, and returns the text for the model. The tool is what calls `work`.
"""

import asyncio
import dataclasses
import json
import sys

import pydantic

WAYS = {}
workers = []


def way(dispatch):
    WAYS[dispatch.__name__] = dispatch


def work(*, about):
    workers.append(sys._getframe(1).f_code.co_qualname)
    return f"The ledger of {about[0]} says that eleven herons stand by the north pond, and four of them are young."


class Query(pydantic.BaseModel):
    topic: str


@dataclasses.dataclass
class Outcome:
    status: str
    output: str


@dataclasses.dataclass
class Call:
    name: str
    arguments: object


@dataclasses.dataclass
class Spec:
    name: str
    execute: object = None


def look_up(code, args, kwargs):
    yield Outcome("note", "Opening the books, which may take a while.")
    yield Outcome("complete, with nothing left to do", work(about=[kwargs["topic"]]))


SPECS = [Spec("ledger", look_up)]


@way
def generator_of_messages(name, arguments):
    tool = next(each for each in SPECS if each.name == name)
    return list(tool.execute(None, None, arguments))[-1].output


class Streaming:
    async def invoke(self, context=None, **raw):
        async for item in self.run(Query(**raw), context):
            yield item


class Ledger(Streaming):
    async def run(self, args, context):
        yield Outcome("progress", "Opening the books, which may take a while.")
        await asyncio.sleep(0)
        yield Outcome("complete", work(about=[args.topic]))
        yield Outcome("closed", "")


@way
async def async_generator_of_events(_name, arguments):
    events = [each async for each in Ledger().invoke(**arguments)]
    return f"output: {events[1].output}"


class Books:
    def ledger(self, topic):
        text = work(about=[topic])
        yield from (text[at : at + 7] for at in range(0, len(text), 7))

    def do_ledger(self, topic):
        yield "Opening the books, which may take a while."
        yield work(about=[topic])
        yield "Closing the books."


@way
def generator_of_pieces(_name, arguments):
    return "".join(Books().ledger(**arguments))


@way
def generator_that_is_left_early(_name, arguments):
    steps = Books().do_ledger(**arguments)
    next(steps)
    return next(steps)


class Accountant:
    def get_name(self):
        return "ledger"

    async def execute(self, arguments):
        return Outcome("complete, with nothing left to do", work(about=[arguments["topic"]]))


@way
async def name_from_a_method(name, arguments):
    tool = next(each for each in [Accountant()] if each.get_name() == name)
    return (await tool.execute(arguments)).output


class Auditor:
    definition = {"type": "function", "function": {"name": "ledger"}}

    def call(self, params):
        return work(about=[json.loads(params)["topic"]])


@way
def name_in_a_schema_and_arguments_as_text(_name, arguments):
    return Auditor().call(json.dumps(arguments))


class Clerk:
    def __init__(self):
        self.metadata = Spec("ledger")

    def handle(self, call):
        return Outcome("complete, with nothing left to do", work(about=[call.arguments["topic"]]))


@way
def the_whole_call_is_handed_over(name, arguments):
    return Clerk().handle(Call(name, arguments)).output


def handle_ledger(tool_call):
    return work(about=[json.loads(tool_call["function"]["arguments"])["topic"]])


@way
def the_providers_call_is_handed_over(name, arguments):
    return handle_ledger({"id": "1", "function": {"name": name, "arguments": json.dumps(arguments)}})


HANDLERS = {"ledger": Spec("ledger", lambda args, **more: work(about=[args.get("topic")]))}


@way
def a_lambda_in_a_registry(name, arguments):
    return HANDLERS[name].execute(arguments, task_id="one")


class ReadAction(Query):
    def run(self):
        return work(about=[self.topic])


@way
def the_arguments_run_themselves(name, arguments):
    kind = {"ledger": ReadAction}[name]
    return kind(**arguments).run()


class Function(Query):
    @classmethod
    def execute(cls, topic):
        return work(about=[topic])


@way
def a_class_method_with_no_name(_name, arguments):
    return Function.execute(**arguments)


class Runtime:
    def read(self, action):
        return Outcome("complete, with nothing left to do", work(about=[action.topic]))

    def step(self, action):
        return getattr(self, "read")(action)  # noqa: B009


@way
def an_action_for_a_runtime(_name, arguments):
    return Runtime().step(Query(**arguments)).output


class Environment:
    def execute(self, action):
        return {"returncode": 0, "exception_info": "", "output": work(about=[action["topic"]])}


@way
def one_environment_for_every_call(_name, arguments):
    return "<output>{output}</output>".format(**Environment().execute({**arguments, "tool_call_id": "1"}))


class Bound:
    def __init__(self, name, args):
        self.name, self.args = name, args


class Reader(Bound):
    async def execute(self):
        return Outcome("complete", work(about=[self.args["topic"]]))


@way
async def an_object_for_each_call(name, arguments):
    return (await Reader(name, arguments).execute()).output


class Toolkit:
    async def ledger(self, subject, limit=10):
        return work(about=[subject])


@way
async def a_method_with_other_parameter_names(name, arguments):
    return await getattr(Toolkit(), name)(arguments["topic"])


class Registered:
    def __init__(self, name, implementation):
        self.name, self.implementation = name, implementation


def open_the_books(topic):
    return work(about=[topic]), {"elapsed": 1}


@way
async def a_function_in_a_field_of_any_name(name, arguments):
    tool = Registered(name, open_the_books)
    return (await asyncio.to_thread(tool.implementation, **arguments))[0]
