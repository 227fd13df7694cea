"""What the programs share: a freight desk's tools, and the variables by which a test steers them."""

import os
from pathlib import Path

import harnesstrace

harnesstrace.instrument()
BUG = os.environ.get("BUG", "")
TASK = "Send a truck from Hull"


def book_truck(depot: str) -> str:
    """Book a truck."""
    with open("bookings.txt", "a") as bookings:
        bookings.write(f"{depot}\n")
    return f"Truck booked at {depot}. The gate opens with {os.environ['GATE_TOKEN']}"


def plan_route(depot: str) -> str:
    """Work out a route."""
    if os.path.exists("kill-once"):
        os.remove("kill-once")
        os._exit(9)
    return f"From {depot} by the A1, 212 km"


def agent(role, **options):
    from pydantic_ai import Agent

    return Agent("openai-chat:gpt-4.1", name=role, instructions=f"You are the {role}.", **options)


def ready():
    Path(f"ready-{os.getpid()}").touch()


async def ask_through(tool):
    """Run a dispatcher whose one tool asks a remote expert."""
    with harnesstrace.run("desk", user="ann", conversation="c-7") as run:
        run.returned((await agent("dispatcher", tools=[tool]).run("Can we ship timber?")).output)
