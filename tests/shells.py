"""Shell tools, one for each way to read a child. Each takes a command, and returns its output and exit code."""

import asyncio
import contextlib
import os
import pty
import re
import selectors
import subprocess
import threading
import uuid
from subprocess import PIPE, STDOUT

import anyio
import pexpect
import pexpect.replwrap


def popen(command, **options):
    return subprocess.Popen(["bash", "-c", command], **{"stdout": PIPE, "stderr": STDOUT, **options})


def through_its_file(read, **options):
    def shell(command):
        with popen(command, **options) as child:
            pieces = list(read(child.stdout))
        return "".join(pieces) if options.get("text") else b"".join(pieces).decode(), child.returncode

    return shell


def into_a_buffer(file):
    buffer = bytearray(1000)
    while count := file.readinto(buffer):
        yield bytes(buffer[:count])


def with_a_selector(file):
    os.set_blocking(file.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(file, selectors.EVENT_READ)
        while selector.select() and (data := os.read(file.fileno(), 4096)):
            yield data


def in_a_thread(file):
    lines = []
    reader = threading.Thread(target=lambda: lines.extend(file))
    reader.start()
    reader.join()
    return lines


def in_asyncio(command):
    async def run():
        child = await asyncio.create_subprocess_exec("bash", "-c", command, stdout=PIPE, stderr=STDOUT)
        return b"".join([line async for line in child.stdout]).decode(), await child.wait()

    return asyncio.run(run())


def in_anyio(backend):
    async def run(command):
        async with await anyio.open_process(["bash", "-c", command], stderr=STDOUT) as child:
            return b"".join([data async for data in child.stdout]).decode(), await child.wait()

    return lambda command: anyio.run(run, command, backend=backend)


def through_descriptors(make):
    def shell(command):
        ours, theirs = make()
        child, pieces = popen(command, stdout=theirs), []
        os.close(theirs)
        with contextlib.suppress(OSError):
            while data := os.read(ours, 4096):
                pieces.append(data)
        os.close(ours)
        return b"".join(pieces).decode(), child.wait()

    return shell


def spawn(*arguments, **options):
    child = pexpect.spawn(*arguments, encoding="utf-8", timeout=5, **options)
    child.delaybeforesend, child.ptyproc.delayafterclose = None, 0.01
    return child


def in_pexpect(command):
    with spawn("bash", ["-c", command]) as child:
        output = child.read()
        return output, child.wait()


def typed_into_a_fresh_shell(command):
    done = subprocess.run(["bash"], input=command, stdout=PIPE, stderr=STDOUT, text=True)
    return done.stdout, done.returncode


FRESH = {
    "read": through_its_file(lambda file: [file.read()]),
    "read text": through_its_file(lambda file: [file.read()], text=True),
    "readline": through_its_file(lambda file: iter(file.readline, b"")),
    "iteration": through_its_file(iter, text=True, bufsize=1),
    "read1": through_its_file(lambda file: iter(file.read1, b"")),
    "unbuffered": through_its_file(lambda file: iter(lambda: file.read(999), b""), bufsize=0),
    "readinto": through_its_file(into_a_buffer),
    "selector": through_its_file(with_a_selector),
    "thread": through_its_file(in_a_thread, text=True),
    "open stdin": through_its_file(iter, stdin=PIPE),
    "asyncio": in_asyncio,
    "anyio": in_anyio("asyncio"),
    "trio": in_anyio("trio"),
    "own pipe": through_descriptors(os.pipe),
    "pty": through_descriptors(lambda: pty.openpty()),
    "pexpect": in_pexpect,
    "stdin": typed_into_a_fresh_shell,
}


@contextlib.contextmanager
def with_a_sentinel(template):
    with subprocess.Popen(["bash"], stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True) as child:

        def shell(command):
            mark, output = f"DONE_{uuid.uuid4().hex}", ""
            child.stdin.write(template.format(command=command, mark=mark))
            child.stdin.flush()
            for line in child.stdout:
                if found := re.search(rf"{mark}\D?(\d+)", line):
                    return output + line[: found.start()], int(found[1])
                output += line
            return output, child.wait()

        yield shell


@contextlib.contextmanager
def with_a_prompt():
    """pexpect's own wrapper. It types a command line by line, and the exit code takes a command of its own."""
    with spawn("bash", ["--norc", "--noprofile"], echo=False, env={**os.environ, "PS1": "$ ", "TERM": "dumb"}) as child:
        repl = pexpect.replwrap.REPLWrapper(
            child, r"\$ ", "PS1='[READY'']> ' PS2='[MORE'']> '", "[READY]> ", "[MORE]> "
        )
        yield lambda command: (repl.run_command(command), int(repl.run_command("echo $?")))


@contextlib.contextmanager
def with_echo():
    """An interactive shell on a terminal, which echoes, and shows a coloured prompt."""
    env = {**os.environ, "PS1": r"\e[32mme@box\e[0m:\w$ ", "TERM": "xterm"}
    with spawn("bash", ["--norc", "--noprofile"], env=env, dimensions=(24, 500)) as child:
        child.expect_exact("$ ")

        def shell(command):
            child.sendline(f'{command}; echo "__END"_$?__')
            child.expect_exact("_$?__\r\n")
            child.expect(r"__END_(\d+)__", searchwindowsize=4000)
            output, code = child.before, int(child.match[1])
            child.expect_exact("$ ")
            return output, code

        yield shell


LASTING = {
    "echo": lambda: with_a_sentinel("{command}\necho {mark} $?\n"),
    "printf": lambda: with_a_sentinel("{{ {command}\n}} </dev/null; s=$?; printf '\\n%s:%d\\n' {mark} \"$s\"\n"),
    "prompt": with_a_prompt,
    "terminal": with_echo,
}


def opened(name):
    return LASTING[name]() if name in LASTING else contextlib.nullcontext(FRESH[name])
