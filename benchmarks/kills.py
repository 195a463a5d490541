"""Kills a process that is writing to a bank, and checks the bank in another.

Usage: python benchmarks/kills.py [KILLS]

It prints a line for each kill, and exits with 1 at the first loss. Both processes are forked from this one,
which has the imports and never opens a bank.
"""

import itertools
import json
import multiprocessing
import os
import random
import sqlite3
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import chromadb  # noqa: F401

from critgraph import CritBank, Lesson, build_bank
from critgraph.tasks import Text
from critgraph.testing import ScriptedModel

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from embedder import Words

FORK = multiprocessing.get_context("fork")
BATCH, QUESTIONS, KILLS_PER_BANK = 150, 40, 9


def question(name, number):
    chance = random.Random(f"{name} {number}")
    return " ".join([f"{name} {number}", *(f"w{chance.randrange(500)}" for _ in range(8))])


def add(bank, name, acknowledge):
    for number in itertools.count():
        acknowledge(bank.add(question(name, number), "m", "c").question)


def import_files(bank, name, acknowledge):
    file = bank.folder.with_name("rows.jsonl")
    for first in itertools.count(0, BATCH):
        rows = ({"question": question(name, first + n), "mistake": "m", "critique": "c"} for n in range(BATCH))
        file.write_text("\n".join(map(json.dumps, rows)))
        acknowledge(*(lesson.question for lesson in bank.import_file(file)))


def build(bank, name, acknowledge=None):
    """To the end, and again on further questions if there is someone to tell."""
    for first in itertools.count(0, QUESTIONS):
        rows = [(question(name, first + number), "gold") for number in range(QUESTIONS)]
        options = {"task": Text(lambda text, gold: False), "modes": ["slip"], "samples": 1, "progress": False}
        build_bank(bank, rows, models=ScriptedModel("slip"), weak=ScriptedModel("wrong"), concurrency=4, **options)
        if not acknowledge:
            return [text for text, _ in rows]
        acknowledge(*(text for text, _ in rows))


def at_random(folder, chance):
    time.sleep(chance.uniform(0, 0.4))


def in_a_commit(folder, chance):
    for _ in range(chance.randrange(1, 3)):
        until_changed(folder / "lessons.sqlite")


def in_a_flush(folder, chance):
    """While Chroma writes its graph, or else the ids that go with it."""
    name = chance.choice(["header.bin", "data_level0.bin", "index_metadata.pickle"])
    until_changed(next(folder.glob(f"chroma-index/*/*/{name}")))


def until_changed(file):
    before, deadline = file.stat().st_mtime_ns, time.monotonic() + 60
    while file.stat().st_mtime_ns == before:
        assert time.monotonic() < deadline, "nothing was written"
        time.sleep(0.0001)


def write(folder, work, name, ready):
    bank = CritBank(folder, embedder=Words())
    with folder.with_suffix(".told").open("ab", buffering=0) as told:

        def acknowledge(*questions):
            told.write("".join(f"{text}\n" for text in questions).encode())

        seeds = [] if len(bank) else [question("seed", number) for number in range(BATCH)]
        bank.add_many(Lesson(question=text, mistake="m", critique="c") for text in seeds)
        acknowledge(*seeds, bank.add(question(name, "first"), "m", "c").question)
        ready.set()
        # It must not outlive a parent that has failed.
        threading.Thread(target=lambda: multiprocessing.parent_process().join() or os._exit(1), daemon=True).start()
        work(bank, name, acknowledge)


def check(folder, work, name):
    bank = CritBank(folder, embedder=Words())
    with closing(sqlite3.connect(folder / "lessons.sqlite")) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    wanted = set(folder.with_suffix(".told").read_text().split("\n")[:-1])
    if work is build:
        wanted.update(build(bank, name))
    stored = [lesson.question for lesson in bank]
    assert wanted <= set(stored) and len(set(stored)) == len(stored), "lessons were lost or doubled"
    latest = [text for text in stored if text.startswith(f"{name} ")]
    assert work is not import_files or len(latest) % BATCH == 1, "a part of an import was kept"
    for text in latest[-10:] + random.Random(0).sample(stored, 20):
        assert [lesson.question for lesson in bank.search(text, k=1)] == [text], "a lesson cannot be found"
    assert bank._store._index.on_disk and bank._store._index._collection.count() == len(stored)
    bank.close()


def main(scratch, kills):
    chance, works, moments = random.Random(0), [import_files, add, build], [in_a_flush, in_a_commit, at_random]
    for number in range(kills):
        folder = scratch / f"bank{number // KILLS_PER_BANK}"
        work, moment, name = works[number % 3], moments[(number + number // 3) % 3], f"kill{number}"
        writer = FORK.Process(target=write, args=(folder, work, name, ready := FORK.Event()), daemon=True)
        writer.start()
        assert ready.wait(120), "the writer did not start"
        moment(folder, chance)
        assert writer.is_alive(), "the writer ended by itself"
        writer.kill()
        writer.join()
        left = {"journal": (folder / "lessons.sqlite-journal").exists(), "unsealed": not [*folder.glob("*/*/seal")]}
        checker = FORK.Process(target=check, args=(folder, work, name))
        checker.start()
        checker.join()
        print(number + 1, work.__name__, moment.__name__, *filter(left.get, left), flush=True)
        if checker.exitcode:
            sys.exit(1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100)
