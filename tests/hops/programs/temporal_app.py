import asyncio
import os
import sys
import uuid
import warnings
from datetime import timedelta

from depot import ready
from temporalio.client import Client

import harnesstrace

QUEUE = os.environ["QUEUE"]


async def work(cached):
    import temporal_flows as flows
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
    from temporalio.worker import Worker

    warnings.filterwarnings("error", "Module (harnesstrace|importlib|opentelemetry).* was imported after")
    worker = Worker(
        await Client.connect(os.environ["TEMPORAL"], plugins=[PydanticAIPlugin()]),
        task_queue=QUEUE,
        workflows=[flows.Dispatch, flows.DispatchInARun, flows.AgentInOneActivity, flows.NoAgent],
        activities=[flows.whole_agent, flows.add],
        max_cached_workflows=int(cached),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        debug_mode=True,
    )
    ready()
    await worker.run()


async def start(name):
    client = await Client.connect(os.environ["TEMPORAL"])
    return await client.execute_workflow(name, id=str(uuid.uuid4()), task_queue=QUEUE)


async def start_in_a_run(name):
    with harnesstrace.run("request", user="ann") as run:
        run.returned(await start(name))


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](sys.argv[2]))
