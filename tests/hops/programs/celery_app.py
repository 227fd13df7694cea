import asyncio
import os
import sys

from celery import Celery, signals
from depot import BUG, TASK, agent, ask_through, book_truck, plan_route, ready

import harnesstrace

app = Celery("depot", broker=os.environ["REDIS"], backend=os.environ["REDIS"])
signals.worker_ready.connect(lambda **_: ready(), weak=False)
if os.environ.get("OWN_TRACER"):
    from opentelemetry import trace
    from opentelemetry.instrumentation.celery import CeleryInstrumentor
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())
    CeleryInstrumentor().instrument()


@app.task(name="expert")
def expert(question, returns=True):
    answer = agent("expert").run_sync(question).output
    return answer if returns else None


@app.task(name="add")
def add(one, other):
    return one + other


@app.task(name="dispatch", bind=True, acks_late=True, reject_on_worker_lost=True)
def dispatch(self, durability):
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string("graph.sqlite") as saver:
        graph = create_agent("openai:gpt-4.1", [book_truck, plan_route], checkpointer=saver)
        config = {"configurable": {"thread_id": self.request.id}}
        start = None if graph.get_state(config).next else {"messages": [("user", TASK)]}
        return graph.invoke(start, config, durability=durability)["messages"][-1].text


def ask_expert(question: str) -> str:
    """Ask the customs expert."""
    assert add.delay(1, 2).get(timeout=100) == 3
    return str(expert.delay(question, BUG != "returns_nothing").get(timeout=100))


def ask_and_leave():
    sent = []

    def ask_expert(question: str) -> str:
        """Ask the customs expert, who answers by mail."""
        sent.append(expert.delay(question))
        return "Your question is in the queue."

    asyncio.run(ask_through(ask_expert))
    sent[0].get(timeout=100)


def redeliver():
    dispatch.delay("exit" if BUG else "sync").get(timeout=100)


if __name__ == "__main__":
    if sys.argv[1] == "worker":
        import langchain.agents  # noqa: F401 - once, before the pool forks
        import langchain_openai  # noqa: F401
        import pydantic_ai.models.openai  # noqa: F401

        app.worker_main(["--quiet", "worker", "--concurrency=1", "--without-mingle", "--without-gossip"])
    elif sys.argv[1] == "ask":
        asyncio.run(ask_through(ask_expert))
    elif sys.argv[1] == "ask_and_leave":
        ask_and_leave()
    elif sys.argv[1] == "redeliver":
        redeliver()
    elif sys.argv[1] == "redeliver_in_a_run":
        with harnesstrace.run("request", user="ann"):
            redeliver()
