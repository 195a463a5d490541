"""Measure how often the first lesson found has the question's intent, in several languages.

Usage: python benchmarks/languages.py FOLDER [--embedder MODEL[@URL]] [--english-bank]

FOLDER holds xsid/valid.jsonl.gz and xsid/test.jsonl.gz, with the fields lang, question and intent, and
banking77/train.jsonl.gz and banking77/test.jsonl.gz, with question and answer. The bank is filled from the
first of each pair and asked the second. Finding nothing counts as wrong.
"""

import argparse
import gzip
import json
import random
import tempfile
from pathlib import Path

from critgraph import CritBank, Lesson
from critgraph.evaluation.statistics import share


def read(path, label, language=None):
    """Pairs of a question and its label."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [(row["question"], row[label]) for row in map(json.loads, lines) if row.get("lang") == language]


def sample(rows, size):
    return random.Random(0).sample(rows, min(size, len(rows)))


def measure(name, learnt, asked, embedder):
    with tempfile.TemporaryDirectory() as folder:
        bank = CritBank(folder, embedder=embedder)
        bank.add_many(Lesson(question=text, mistake="m", critique="c", correction=label) for text, label in learnt)
        found = [[lesson.correction for lesson in bank.search(text, 1)] for text, _ in asked]
        lessons = len(bank)
        bank.close()
    right = share(sum(labels == [label] for labels, (_, label) in zip(found, asked, strict=True)), len(asked))
    interval = f"{right.count / len(asked):.1%} ({right.low:.1%} to {right.high:.1%})"
    print(f"| {name} | {lessons} | {len(asked)} | {interval} | {found.count([]) / len(asked):.1%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--languages", nargs="+", default=["en", "de", "zh", "ar"])
    parser.add_argument("--embedder", help="MODEL or MODEL@URL, in place of the default")
    parser.add_argument("--english-bank", action="store_true", help="ask every language of English lessons")
    parser.add_argument("--banking", type=int, default=1000, help="Banking77 lessons and questions, or 0 for none")
    options = parser.parse_args()
    embedder = None
    if options.embedder:
        from critgraph.bank.embedders import EmbedderConfig

        embedder = EmbedderConfig.from_option(options.embedder).create()
    print("| Questions | Lessons | Asked | First lesson is right (95% interval) | Nothing found |")
    print("|---" * 5 + "|")
    for language in options.languages:
        stored = "en" if options.english_bank else language
        learnt = read(options.folder / "xsid/valid.jsonl.gz", "intent", stored)
        asked = read(options.folder / "xsid/test.jsonl.gz", "intent", language)
        if not asked:
            parser.error(f"xsid/test.jsonl.gz has no questions in {language!r}")
        measure(f"xSID {language}, bank in {stored}", learnt, asked, embedder)
    if options.banking:
        train, test = (read(options.folder / f"banking77/{split}.jsonl.gz", "answer") for split in ("train", "test"))
        measure("Banking77", sample(train, options.banking), sample(test, options.banking), embedder)


if __name__ == "__main__":
    main()
