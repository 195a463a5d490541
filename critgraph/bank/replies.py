"""The part of a build's journal that holds text, which must not outlive the lessons made from it."""

import json
from collections.abc import Collection
from pathlib import Path

from critgraph.bank.sqlite import transaction
from critgraph.paths import cache_folder

TABLES = (
    "replies (job TEXT, key TEXT, reply TEXT, PRIMARY KEY (job, key))",
    "sources (job TEXT, lesson TEXT, PRIMARY KEY (job, lesson))",
)


def journal_path(folder: Path | None, uid: str) -> Path:
    return folder / "build.sqlite" if folder else cache_folder() / f"build-{uid}.sqlite"


def forget_replies(journal: Path, ids: Collection[str]) -> None:
    """Delete the replies of each unfinished question that gave one of these lessons."""
    if not journal.is_file():
        return
    jobs = "SELECT job FROM sources WHERE lesson IN (SELECT value FROM json_each(?))"
    with transaction(journal, write=True) as db:
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sources'").fetchone():
            for table in ("replies", "sources"):
                db.execute(f"DELETE FROM {table} WHERE job IN ({jobs})", (json.dumps(list(ids)),))
