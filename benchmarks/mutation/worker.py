"""Imports one framework, and plays each of its mutants in a fork. It writes a row for each play to `rows.jsonl`.

It is started in a scratch folder as `python -m benchmarks.mutation.worker FRAMEWORK SEED COUNT [STORY...]`.
"""

import gc
import importlib
import itertools
import json
import logging
import multiprocessing
import os
import random
import resource
import sys
import time
import warnings

import harnesstrace
from benchmarks.mutation import mutants
from benchmarks.mutation.observer import Observer, flaws_of_reference
from benchmarks.mutation.playing import Variant, play
from benchmarks.mutation.results import UNCHANGED, Label, Row

CPU_SECONDS = 5
"""For one play, which takes a few tenths. An endless loop is stopped here."""
PATIENCE = 8
"""A mutant has hung if it takes this many times as long as the unchanged agent, and two seconds more."""


class NoResult(Exception):
    """A fork gave no result. The arguments are the label and the reason."""


def in_fork(job, timeout=600):
    """Return what the job returns in a fork of this process."""

    def work():
        gc.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        try:
            sender.send((True, job()))
        except BaseException as error:
            sender.send((False, repr(error)[:300]))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise NoResult(Label.HUNG, "it did not end")
        returned, value = receiver.recv()
    except EOFError:
        raise NoResult(Label.HUNG, "it was stopped") from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    if not returned:
        raise NoResult(Label.LOUD, value)
    return value


def variants_of(framework, agent, seed):
    """Deal the agent's APIs, plain and streamed, out to its stories, so that each seed meets other pairs."""
    dice = random.Random(f"{seed} {framework}")
    apis, streams = (dice.sample(x, len(x)) for x in (agent.APIS, getattr(agent, "STREAMS", (False, True))))
    # The plain story comes twice, to be played both ways. Each API meets both in its two laps.
    pairs = [(api, streams[(at + lap) % len(streams)]) for lap in (0, 1) for at, api in enumerate(apis)]
    return [Variant(story, *pair) for story, pair in zip(("tools", *agent.STORIES), itertools.cycle(pairs))]


class Worker:
    def __init__(self, framework, seed):
        self.framework, self.seed = framework, seed
        self.agent = importlib.import_module(f"benchmarks.mutation.agents.{framework}")
        packages = map(importlib.import_module, self.agent.PACKAGES)
        self._folders = tuple(os.path.join(folder, "") for package in packages for folder in package.__path__)
        self._functions, self._hits = {}, {}

    def warm_up(self, variants):
        """Do once, here, the imports and the building of schemas that every fork would otherwise repeat."""
        for variant in variants:
            play(self.agent, variant)
        harnesstrace.instrument(journal=False)
        harnesstrace.uninstrument()
        gc.collect()
        self._functions = mutants.live_functions(self._folders)
        gc.freeze()

    def rows(self, variant, count):
        """Yield a row for the unchanged agent, and one for each of `count` mutants."""
        folder = f"{self.framework}.{variant.story}.{variant.api}.{'streamed' if variant.stream else 'plain'}"
        start = time.monotonic()
        reference = self._play(variant)
        timeout = 2 + PATIENCE * (time.monotonic() - start)
        if flaws := list(flaws_of_reference(variant.story, reference)):
            raise RuntimeError(f"{folder} is not healthy when it is unchanged: {flaws}")

        observer, journal = Observer(variant.story, reference), f"{folder}/{UNCHANGED}"
        if differences := observer.differences(self._play(variant, journal=journal)):
            raise RuntimeError(f"{folder} behaves otherwise when it is recorded: {differences}")
        yield Row(self.framework, *variant, UNCHANGED, "", Label.HEALTHY, journal, "")

        for number, mutant in enumerate(self._chosen(variant, count)):
            journal = f"{folder}/{number:03}"
            try:
                label, detail = self._label(variant, mutant, observer, journal, timeout)
            except NoResult as failure:
                label, detail = failure.args
            kept = journal if label is Label.SILENT else ""
            yield Row(self.framework, *variant, mutant.name, mutant.line, label, kept, detail)

    def _label(self, variant, mutant, observer, journal, timeout):
        """Label a mutant without the recorder. Play a silent defect again with it, where it must do the same."""
        transcript = self._play(variant, mutant, timeout=timeout)
        if not transcript.requests:
            return Label.LOUD, "the model was never asked"
        if not (differences := observer.differences(transcript)):
            return Label.HARMLESS, ""
        detail = "; ".join(map(str, differences))
        try:
            again = observer.differences(self._play(variant, mutant, journal, 2 * timeout))
        except NoResult as failure:
            return Label.UNSTEADY, f"{detail}; when recorded: {failure.args[1]}"
        is_steady = {each[:2] for each in again} == {each[:2] for each in differences}
        return (Label.SILENT, "; ".join(map(str, again))) if is_steady else (Label.UNSTEADY, detail)

    def _play(self, variant, mutant=None, journal=None, timeout=600):
        def job():
            if mutant:
                mutants.apply(mutant, self._functions[mutant.path])
            if journal:
                harnesstrace.instrument(dir=os.path.abspath(journal))
            transcript = play(self.agent, variant)
            if journal:
                harnesstrace.uninstrument()
            return transcript

        return in_fork(job, timeout)

    def _lines_run(self, variant):
        def job():
            with mutants.counting_lines(self._folders) as hits:
                play(self.agent, variant)
            return {path: dict(lines) for path, lines in hits.items()}

        if variant not in self._hits:
            self._hits[variant] = in_fork(job)
        return self._hits[variant]

    def _chosen(self, variant, count):
        """Draw mutants. Up to half are on lines that the plain story does not run, which are this story's own."""
        found = {
            mutant.name: mutant
            for path, hits in self._lines_run(variant).items()
            for mutant in mutants.mutants_of(path, hits)
        }
        # Each has its own lot, so a line that runs only now and then does not disturb the draw of the others.
        drawn = [
            found[name] for name in sorted(found, key=lambda x: random.Random(f"{self.seed}{variant}{x}").random())
        ]
        plain = self._lines_run(variant._replace(story="tools"))
        own = [each for each in drawn if each.node.lineno not in plain.get(each.path, ())][: count // 2]
        return [*own, *(each for each in drawn if each not in own)][:count]


def main(framework, seed, count, *stories):
    logging.disable()
    warnings.simplefilter("ignore")
    worker = Worker(framework, seed)
    variants = [each for each in variants_of(framework, worker.agent, seed) if each.story in stories or not stories]
    worker.warm_up(variants)
    with open("rows.jsonl", "w", encoding="utf-8") as file:
        for variant in variants:
            for row in worker.rows(variant, int(count)):
                print(json.dumps(row), file=file, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
