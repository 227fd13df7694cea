"""The workflows. Temporal's sandbox loads this module anew for each of them."""

import os
from datetime import timedelta

from temporalio import activity, workflow

import harnesstrace

with workflow.unsafe.imports_passed_through():
    from depot import TASK, agent, book_truck, plan_route
    from pydantic_ai.durable_exec.temporal import PydanticAIWorkflow, TemporalDurability

LIMITS = {"start_to_close_timeout": timedelta(seconds=60), "heartbeat_timeout": timedelta(seconds=4)}
dispatcher = agent("dispatcher", tools=[book_truck, plan_route], capabilities=[TemporalDurability(activity_config=LIMITS)])


@workflow.defn
class Dispatch(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [dispatcher]

    @workflow.run
    async def run(self) -> str:
        return (await dispatcher.run(TASK)).output


@workflow.defn
class DispatchInARun:
    @workflow.run
    async def run(self) -> str:
        with harnesstrace.run("dispatch", user="ann") as run:
            run.returned(answer := (await dispatcher.run(TASK)).output)
        return answer


@activity.defn
async def whole_agent() -> str:
    answer = (await agent("dispatcher", tools=[book_truck, plan_route]).run(TASK)).output
    if os.environ.get("BUG") and activity.info().attempt == 1:
        raise ConnectionError("the answer could not be stored")
    return answer


@workflow.defn
class AgentInOneActivity:
    @workflow.run
    async def run(self) -> str:
        return await workflow.execute_activity(whole_agent, start_to_close_timeout=timedelta(seconds=60))


@activity.defn
async def add(numbers: list[int]) -> int:
    return sum(numbers)


@workflow.defn
class NoAgent:
    @workflow.run
    async def run(self) -> str:
        return str(await workflow.execute_activity(add, [1, 2], start_to_close_timeout=timedelta(seconds=60)))
