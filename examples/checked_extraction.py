"""Extraction with a real checker: a batch with bounded concurrency, models swapped by name, and fixes saved.

Usage: python examples/checked_extraction.py CONFIG BANK

It compares the config's generator with its trial model, and then runs the generator again with the saved fixes.
"""

import asyncio
import re
import sys
from collections import Counter
from datetime import date

from pydantic import BaseModel, ValidationError

from critgraph import CritBank, Models, create_graph, load_config
from critgraph.tasks import Text

NOTES = [
    "Invoice from Harbour Tiles for $1,240.50, due on 3 March 2027.",
    "Please pay Okafor Printing 89 dollars by 14 January 2027.",
    "Lindqvist Freight: $2,015 outstanding, payable by April 30, 2027.",
    "Reminder from Moss Cafe. Your bill of $47.20 is due on the 9th of February 2027.",
    "Due 21 June 2027: $12,000 to Sato Engineering.",
    "Bright Windows asks for $305.75 no later than May 2, 2027.",
]
INSTRUCTIONS = 'Extract the invoice. Reply with only a JSON object with the keys "vendor", "amount" and "due".'


class Invoice(BaseModel, strict=True):
    vendor: str
    amount: float
    due: date


def check(note, answer):
    """It has no gold answer. Its message tells the refiner what to mend."""
    found = re.search(r"(?s)\{.*\}", answer)
    try:
        invoice = Invoice.model_validate_json(found[0] if found else answer)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        return f'{faults}. Write amount as a bare number, and due like "2027-12-31".'
    if invoice.amount not in map(float, re.findall(r"\d+(?:\.\d+)?", note.replace(",", ""))):
        return f"The amount {invoice.amount} is not in the note."
    return invoice.vendor in note or f"The vendor {invoice.vendor!r} is not in the note."


async def run(title, graph, **swaps):
    asked, context = [{"question": note} for note in NOTES], {"critgraph_models": swaps}
    results = await graph.abatch(asked, {"max_concurrency": 8}, return_exceptions=True, context=context)
    outcomes = Counter(type(out).__name__ if isinstance(out, Exception) else out["outcome"] for out in results)
    stages = [usage for out in results if isinstance(out, dict) for usage in out["usage"].values()]
    calls, tokens = (sum(usage[key] for usage in stages) for key in ("calls", "output_tokens"))
    print(f"{title}: {dict(outcomes)} in {calls} calls and {tokens} output tokens")


async def main():
    configured, bank = load_config(sys.argv[1]).create_models(), CritBank(sys.argv[2])
    models = Models(configured.generator, choices={"small": configured["trial"], "large": configured["generator"]})
    options = {"task": Text(instructions=INSTRUCTIONS), "check": check}
    await run("Large, draft only", create_graph(models, rounds=0, **options))
    await run("Small, with revisions", create_graph(models, **options), generator="small")
    await run("Small drafts, large revises", create_graph(models, **options), generator="small", refiner="large")
    learning = create_graph(models, bank=bank, save_fixes="shared", verbatim=True, **options)
    await run("Large, with revisions", learning)
    await run(f"Large, on the same notes with {len(bank)} saved fixes", learning)


asyncio.run(main())
