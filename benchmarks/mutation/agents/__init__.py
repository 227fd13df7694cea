"""A healthy agent for each framework, as its manual has it. None of them knows of harnesstrace.

Each module has:

- `PACKAGES`, whose lines may be changed, the `APIS` and `STORIES` that it can play, and `STREAMS` if it has no choice;
- `build(story, api, stream)`, which returns `reply(question, user)`, plain or `async`. That raises if the framework
  reports a failure in any way;
- `dispatch(task)` and `HANDOFF`, the model's calls for those stories, and `finish(text)` if text does not end a run.
"""

FRAMEWORKS = (
    "openai_agents",
    "langchain",
    "pydantic_ai",
    "google_adk",
    "strands",
    "agno",
    "agent_framework",
    "llama_index",
    "deepagents",
    "smolagents",
)
