"""Regrade ZeroEval's recorded outputs with `Math`, and print our accuracy beside the published one.

Usage: python benchmarks/regrade.py FOLDER

FOLDER has a subfolder per data set, holding MODEL.json.gz files and ZeroEval's summary of that set
as published_scores.json.
"""

import argparse
import gzip
import json
from pathlib import Path

from critgraph.tasks.math import Math


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    summaries = sorted(parser.parse_args().folder.glob("*/published_scores.json"))
    if not summaries:
        parser.error("found no */published_scores.json in that folder")
    task = Math()
    print(f"{'file':40} {'n':>5} {'ours':>7} {'published':>9} {'ungraded':>8}")
    for summary in summaries:
        scores = {row["Model"]: row["Acc"] for row in json.loads(summary.read_bytes()) if row["Mode"] == "greedy"}
        for path in sorted(summary.parent.glob("*.json.gz")):
            model = path.name.removesuffix(".json.gz")
            rows = json.loads(gzip.decompress(path.read_bytes()))
            verdicts = [task.grade(row["output"][0], str(row["answer"])) for row in rows]
            name, ours = f"{summary.parent.name}/{model}", 100 * verdicts.count(True) / len(rows)
            print(f"{name:40} {len(rows):5} {ours:7.2f} {scores.get(model, '-'):>9} {verdicts.count(None):8}")


if __name__ == "__main__":
    main()
