"""What observing a child's pipes costs: python -m benchmarks.pipes. Prints the added CPU in µs, as JSON."""

import json
import os
import subprocess
import time

import harnesstrace

_COUNT = 20_000


def timed(work, count=_COUNT):
    start = time.thread_time()
    for _ in range(count):
        work()
    return (time.thread_time() - start) / count * 1e6


def reading(read, count=_COUNT, **options):
    with subprocess.Popen(["yes", "step 1234 built unit_5678.o"], stdout=subprocess.PIPE, **options) as child:
        cost = timed(lambda: read(child.stdout), count)
        child.kill()
    return cost


def another_file():
    with open(os.devnull, "rb") as file:
        fd = file.fileno()
        return timed(lambda: os.read(fd, 64))


def beside_a_shell():
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE):
        return another_file()


LOADS = {
    "a line of text": lambda: reading(lambda file: file.readline(), text=True),
    "os.read of 64 bytes": lambda: reading(lambda file: os.read(file.fileno(), 64)),
    "a read of 64 kB": lambda: reading(lambda file: file.read(65536), 500),
    "os.read of another file, with no child": another_file,
    "os.read of another file, beside an open shell": beside_a_shell,
    "a short command": lambda: timed(lambda: subprocess.run(["echo", "hello"], capture_output=True), 50),
}


def added(load):
    bare, recorded = [], []
    for _ in range(7):
        bare.append(load())
        harnesstrace.instrument()
        with harnesstrace.run("pipes"):
            recorded.append(harnesstrace.tool(load, name="shell")())
        harnesstrace.uninstrument()
    return {"bare": round(min(bare), 2), "added": round(min(recorded) - min(bare), 2)}


if __name__ == "__main__":
    print(json.dumps({name: added(load) for name, load in LOADS.items()}, indent=1))
