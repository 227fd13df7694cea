import asyncio
import os
import sys

from dbos import DBOS, SetWorkflowID
from depot import BUG, TASK, agent, book_truck, plan_route
from pydantic_ai.durable_exec.dbos import DBOSDurability

import harnesstrace

DBOS(config={"name": "depot", "log_level": "ERROR", "system_database_url": "sqlite:///dbos.sqlite", "application_version": "1"})
booking = book_truck if BUG == "not_a_step" else DBOS.step()(book_truck)
dispatcher = agent("dispatcher", tools=[booking, DBOS.step()(plan_route)], capabilities=[DBOSDurability()])


@DBOS.workflow()
async def dispatch():
    return (await dispatcher.run(TASK)).output


@DBOS.step()
def ask(question):
    return agent("expert").run_sync(question).output


@DBOS.workflow()
def consult():
    return [ask("Forms for timber?"), DBOS.step()(plan_route)("Hull"), ask("Forms for steel?")]


@DBOS.workflow()
def add(one, other):
    return one + other


async def main(mode):
    DBOS.launch()
    if mode == "recover":
        await (await DBOS.retrieve_workflow_async("job-1")).get_result()
        return
    assert await asyncio.to_thread(add, 1, 2) == 3
    with SetWorkflowID("job-1"):
        if mode == "start":
            await dispatch()
        elif mode == "start_in_a_run":
            with harnesstrace.run("request", user="ann") as run:
                run.returned(await (await DBOS.start_workflow_async(dispatch)).get_result())
        else:
            await asyncio.to_thread(consult)


asyncio.run(main(sys.argv[1]))
os._exit(0)
