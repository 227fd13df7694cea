"""A LangChain agent under a platform's real client, or an Inspect task. With `cut`, the result is shortened."""

import sys
from pathlib import Path

PLATFORM, IS_CUT = sys.argv[1], sys.argv[2] == "cut"
FORECAST = "".join(f"Hour {hour} brings {hour * 7 % 11} mm of rain.\n" for hour in range(90))


def weather(city: str) -> str:
    """The forecast."""
    return FORECAST


def run_agent(callbacks=()):
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call
    from langchain_openai import ChatOpenAI

    @wrap_model_call
    def shorten(request, handler):
        cut = [m.model_copy(update={"content": m.content[:300]}) if m.type == "tool" else m for m in request.messages]
        return handler(request.override(messages=cut) if IS_CUT else request)

    agent = create_agent(ChatOpenAI(model="gpt-4o"), [weather], middleware=[shorten])
    agent.invoke({"messages": "Will it rain?"}, {"callbacks": list(callbacks)})


def langfuse():
    from langfuse import get_client
    from langfuse.langchain import CallbackHandler

    run_agent([CallbackHandler()])
    get_client().flush()


def langsmith():
    from langchain_core.load import dumps
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

    run_agent(
        [collector := RunCollectorCallbackHandler(_schema_format="original+chat")]
    )  # As LangSmith's tracer has it.

    def flat(run):
        fields = {name: getattr(run, name) for name in ("name", "run_type", "inputs", "outputs", "extra")}
        own = {name: str(getattr(run, name)) for name in ("id", "trace_id", "parent_run_id", "start_time", "end_time")}
        return [dumps(fields | own), *(line for child in run.child_runs for line in flat(child))]

    Path("export").write_text("\n".join(flat(collector.traced_runs[0])))


def mlflow():
    import mlflow

    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    mlflow.langchain.autolog()
    mlflow.openai.autolog()
    run_agent()
    mlflow.flush_trace_async_logging()
    Path("export").write_text("\n".join(trace.to_json() for trace in mlflow.search_traces(return_type="list")))


def inspect():
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef

    async def forecast(city: str) -> str:
        return FORECAST

    tool = ToolDef(forecast, "weather", "The forecast.", {"city": "Its name."})
    task = Task([Sample("Will it rain?", target="rain")], solver=[use_tools(tool), generate()], scorer=includes())
    eval(task, model="openai/gpt-4o", log_dir="export", display="none")


if __name__ == "__main__":
    {each.__name__: each for each in (langfuse, langsmith, mlflow, inspect)}[PLATFORM]()
