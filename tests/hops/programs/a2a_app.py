import asyncio
import os
import sys

from a2a import types
from depot import BUG, agent, ask_through

URL = f"http://127.0.0.1:{os.environ['PORT']}"
CARD = types.AgentCard(
    name="customs",
    description="The customs expert",
    version="1",
    capabilities=types.AgentCapabilities(streaming=True),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    supported_interfaces=[types.AgentInterface(url=f"{URL}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")],
)


def serve():
    import uvicorn
    from a2a.server.agent_execution import AgentExecutor
    from a2a.server.request_handlers import DefaultRequestHandler
    from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
    from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
    from starlette.applications import Starlette

    class Expert(AgentExecutor):
        async def execute(self, context, queue):
            status = types.TaskStatus(state=types.TaskState.TASK_STATE_WORKING)
            await queue.enqueue_event(types.Task(id=context.task_id, context_id=context.context_id, status=status))
            task = TaskUpdater(queue, context.task_id, context.context_id)
            answer = (await agent("expert").run(context.get_user_input())).output
            if os.path.exists("database-is-down"):
                await task.failed(task.new_agent_message([types.Part(text="The tariff database is down.")]))
                return
            await task.add_artifact([types.Part(text=answer[:10])], "answer")
            await task.add_artifact([types.Part(text=answer[10:])], "answer", append=True, last_chunk=True)
            await task.complete()

        async def cancel(self, context, queue):
            raise NotImplementedError

    handler = DefaultRequestHandler(Expert(), InMemoryTaskStore(), CARD)
    routes = [*create_agent_card_routes(CARD), *create_jsonrpc_routes(handler, "/rpc")]
    uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=int(os.environ["PORT"]), log_level="warning")


async def send(question, way):
    """Return the task's last status, and its artifacts."""
    if way == "agents_sdk":
        from agents.extensions.a2a import A2AClient

        client = A2AClient(rpc_url=f"{URL}/rpc", card_url=f"{URL}/.well-known/agent-card.json", timeout=100)
        task = await client.send_message(question)
        return task.status, task.artifacts
    import httpx
    from a2a.client import ClientConfig, ClientFactory

    config = ClientConfig(streaming=way == "stream", polling=way == "poll", httpx_client=httpx.AsyncClient(timeout=100))
    client = ClientFactory(config).create(CARD)
    message = types.Message(message_id="m1", role=types.Role.ROLE_USER, parts=[types.Part(text=question)])
    events = [event async for event in client.send_message(types.SendMessageRequest(message=message))]
    if way == "stream":
        return events[-1].status_update.status, [event.artifact_update.artifact for event in events]
    task = events[-1].task
    while task.status.state == types.TaskState.TASK_STATE_WORKING:
        await asyncio.sleep(0.1)
        task = await client.get_task(types.GetTaskRequest(id=task.id))
    return task.status, task.artifacts


async def ask_expert(question: str) -> str:
    """Ask the customs expert."""
    status, artifacts = await send(question, sys.argv[1])
    if status.state == types.TaskState.TASK_STATE_FAILED and not BUG:
        return f"Error: {status.message.parts[0].text}"
    return "The expert has finished. " + "".join(part.text for artifact in artifacts for part in artifact.parts)


if sys.argv[1] == "serve":
    serve()
else:
    asyncio.run(ask_through(ask_expert))
