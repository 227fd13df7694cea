"""A small Agents SDK agent, as a script and as a service, on which the probe is timed."""

import collections
import uuid

from agents import Agent, Runner, SQLiteSession, function_tool


@function_tool
def departure(station: str) -> str:
    """Say when the next train leaves."""
    return f"The next train from {station} leaves at 21:40."


agent = Agent("desk", model="gpt-test", tools=[departure])
sessions = collections.defaultdict(lambda: SQLiteSession(str(uuid.uuid4())))


async def reply(text, conversation):
    return (await Runner.run(agent, text, session=sessions[conversation])).final_output


if __name__ == "__main__":
    print(Runner.run_sync(agent, "When is the next train from Linz?").final_output)
