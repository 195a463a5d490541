"""Time and memory of importing, opening and searching a large bank.

Usage: python benchmarks/scale.py LESSONS [--cheap] [--folder FOLDER]

Every lesson has long code and every candidate counts as related, which is the most work for a search.
`--cheap` swaps MiniLM for random word vectors of the same 384 dimensions. A bank in `--folder` is used again.
"""

import argparse
import json
import multiprocessing
import random
import resource
import statistics
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from langchain_core.embeddings import Embeddings

from critgraph import CritBank
from critgraph.ready import ready_file

SEARCHES, AT_ONCE = 100, 256
SCOPES = {"large": 0.87, "medium": 0.1, "small": 0.029, "tiny": 0.001}
ROWS = map(json.loads, ready_file("banks", "math").read_text(encoding="utf-8").splitlines())
TOPICS = [row["question"].split() for row in ROWS]
WORDS = [word for topic in TOPICS for word in topic]
NAMES = [word.lower() for word in WORDS if word.isalpha()]


class Cheap(Embeddings):
    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))

    def embed_query(self, text):
        return np.sum([word_vector(word) for word in set(text.split())], axis=0).tolist()


@cache
def word_vector(word):
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(384, np.float32)


def question(chance):
    return " ".join(chance.choices(chance.choice(TOPICS), k=25) + chance.choices(WORDS, k=15))


def code(chance):
    lines = ("{} = {}({}, '{}') + {}".format(*chance.choices(NAMES, k=4), chance.randrange(99)) for _ in range(20))
    return "```python\n{}\n```".format("\n".join(lines))


def lesson(chance, rare=False):
    return {
        "question": question(chance),
        "mistake": question(chance),
        "critique": " ".join(chance.choices(WORDS, k=20)),
        "correction": code(chance),
        "modes": ["rare"] if rare else [f"mode_{number}" for number in chance.sample(range(20), 2)],
        "scope": "large" if rare else chance.choices(list(SCOPES), list(SCOPES.values()))[0],
    }


def opened(folder, cheap):
    return CritBank(folder / "bank", embedder=Cheap() if cheap else None, min_similarity=-1)


@contextmanager
def timed(name):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{name}: {time.perf_counter() - wall:.2f} s, CPU {time.process_time() - cpu:.2f} s, peak {peak:.0f} MB")


def repeated(name, work, repeats=SEARCHES):
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        assert work(), f"{name} found nothing"
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    wall, cpu = (statistics.quantiles(times, n=20, method="inclusive") for times in (walls, cpus))
    print(f"{name}: median {wall[9]:.1f} ms, p95 {wall[18]:.1f} ms (CPU {cpu[9]:.1f}, {cpu[18]:.1f})")


def fill(folder, cheap, size):
    chance, file = random.Random(0), folder / "lessons.jsonl"
    with file.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(lesson(chance, rare=number < 5)) + "\n" for number in range(size))
    with timed(f"import {file.stat().st_size / 1e6:.0f} MB"), closing(opened(folder, cheap)) as bank:
        bank.import_file(file)
    file.unlink()


def use(folder, cheap):
    chance = random.Random(1)
    with timed("open and first search, with Chroma's import and the embedder's loading"):
        bank = opened(folder, cheap)
        bank.search(question(chance), scope="large")
    repeated("embedding alone", lambda: bank.embedder.embed_query(question(chance)))
    for scope in SCOPES:
        repeated(f"search of {bank.count(scope)}", lambda scope=scope: bank.search(question(chance), scope=scope))
    repeated("search, rare mode", lambda: bank.search(question(chance), scope="large", modes=["rare"]))
    repeated("select, rare mode", lambda: bank.select(["rare"], scope="large"))
    with timed(f"{AT_ONCE} searches in 32 threads"), ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda text: bank.search(text, scope="large"), [question(chance) for _ in range(AT_ONCE)]))
    added = []

    def add_and_find():
        added.append(bank.add(**lesson(chance, rare=True)))
        return added[-1] in bank.search(added[-1].question, scope="large")

    repeated("add one and find it", add_and_find, 10)
    with timed("remove"):
        bank.remove(*(item.id for item in added))
    bank.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", type=int)
    parser.add_argument("--cheap", action="store_true")
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, fresh:
        folder = args.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "bank").exists():
            fresh.submit(fill, folder, args.cheap, args.lessons).result()
        fresh.submit(use, folder, args.cheap).result()
        print(f"on disk: {sum(path.stat().st_size for path in folder.rglob('*')) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
