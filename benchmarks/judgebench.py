"""`judge` on JudgeBench's shortest pairs.

Usage: python benchmarks/judgebench.py FILE URL WORK [-n 50] [--votes 3]

FILE is JudgeBench's gzipped JSON Lines. Judgments are kept in WORK, so a run resumes.
"""

import argparse
import asyncio
import gzip
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from figures import share

from critgraph import ajudge, endpoint

parser = argparse.ArgumentParser()
for name, kind in [("file", Path), ("url", str), ("work", Path)]:
    parser.add_argument(name, type=kind)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
parser.add_argument("-n", type=int, default=50)
parser.add_argument("--votes", type=int, default=3)
args = parser.parse_args()


async def judged(critic, row, slots):
    file = args.work / f"{row['pair_id']}.json"
    if not file.exists():
        async with slots:
            result = await ajudge(critic, row["question"], row["response_A"], row["response_B"], votes=args.votes)
        file.write_text(json.dumps(asdict(result)))
    return json.loads(file.read_text()) | {"better": ["A>B", "B>A"].index(row["label"])}


async def main():
    rows = [json.loads(line) for line in gzip.decompress(args.file.read_bytes()).splitlines()]
    rows.sort(key=lambda row: len(2 * row["question"] + row["response_A"] + row["response_B"]))
    args.work.mkdir(parents=True, exist_ok=True)
    critic, slots = endpoint(args.model, args.url, max_tokens=192, timeout=3600), asyncio.Semaphore(10)
    results = await asyncio.gather(*(judged(critic, row, slots) for row in rows[: args.n]))
    print("right, with ties as wrong:", share([result["best"] == result["better"] for result in results]))
    if decided := [result["best"] == result["better"] for result in results if result["best"] is not None]:
        print("right, of those decided:", share(decided))
    print(Counter(item["verdict"] for result in results for reviews in result["reviews"] for item in reviews))
    print(sum((Counter(result["usage"]["critic"]) for result in results), Counter()))


if __name__ == "__main__":
    asyncio.run(main())
