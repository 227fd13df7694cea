"""Agents of the frameworks that need the environment `.tools/crewai`. Each function makes one conversation."""

from benchmarks.mutation.stories import PROMPT, locate, renew


def autogen():
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    model = OpenAIChatCompletionClient(model="gpt-4o")
    options = {"tools": [locate, renew], "max_tool_iterations": 20, "model_client_stream": True}
    agent = AssistantAgent("desk", model, system_message=PROMPT, **options)

    async def reply(text, _user):
        return (await agent.run(task=text)).messages[-1].to_text()

    return reply


def crewai():
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    def reply(text, _user):
        tools = [tool(locate), tool(renew)]
        agent = Agent(role="desk", goal="Help.", backstory=PROMPT, llm=LLM(model="openai/gpt-4o"), tools=tools)
        return (
            Crew(agents=[agent], tasks=[Task(description=text, expected_output="A reply.", agent=agent)]).kickoff().raw
        )

    return reply
