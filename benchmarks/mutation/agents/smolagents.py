from smolagents import OpenAIModel, ToolCallingAgent, tool

from benchmarks.mutation.stories import HELPER_PROMPT, PROMPT, locate, renew, unbox
from tests.frameworks.drivers.smolagents import dispatch, finish  # noqa: F401

PACKAGES = ("smolagents",)
APIS = ("chat",)
STORIES = ("tools", "children")


def build(story, _api, stream):
    def make(prompt, tools, **options):
        options |= {"instructions": prompt, "stream_outputs": stream, "verbosity_level": -1}
        return ToolCallingAgent([*map(tool, tools)], model, **options)

    model = OpenAIModel("gpt-test")
    children = [make(HELPER_PROMPT, [unbox], name="helper", description="The archive.")] if story == "children" else []
    agent = make(PROMPT, [locate, renew], managed_agents=children)
    return lambda question, _user: agent.run(question, reset=False)
