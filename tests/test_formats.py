"""A bank of any released format opens whole, in a folder and on a server, whenever its migration is killed."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import chromadb
import numpy as np

from critgraph import CritBank, learn
from critgraph.bank import chroma

FIXTURES = Path(__file__).parent / "fixtures"


def restore(place, format):
    """The fixture is a folder's record. A server of format 1 held the same texts and vectors."""
    on_server = isinstance(place, str)
    if not on_server:
        place.mkdir()
    with closing(sqlite3.connect(":memory:" if on_server else place / "lessons.sqlite")) as db:
        db.executescript((FIXTURES / f"format-{format}.sql").read_text(encoding="utf-8"))
        lessons = db.execute("SELECT id, card, lesson, vector FROM lessons").fetchall()
        settings = dict(db.execute("SELECT key, value FROM settings"))
    if on_server:
        url = urlsplit(place)
        client, name = chromadb.HttpClient(url.hostname, url.port, settings=chroma.client_settings()), url.path[1:]
        chroma.open_collection(client, f"{name}.settings").add(
            list(settings), [[1.0]] * len(settings), documents=list(settings.values())
        )
        for id_, card, lesson, vector in lessons:
            _, _, scope, status, *_ = json.loads(card)
            audience = "nobody" if status != "active" else f"scope:{scope}" if scope else "everyone"
            metadata = {"audience": audience, "card": card}
            chroma.open_collection(client, name).add(id_, np.frombuffer(vector, "<f4"), metadata, lesson)


def expected(format):
    return list(map(json.loads, (FIXTURES / f"format-{format}.jsonl").read_text(encoding="utf-8").splitlines()))


def assert_whole(bank):
    for lesson, old in zip(bank, expected(1), strict=True):
        assert lesson.model_dump(mode="json", include=set(old)) == old and lesson.verbatim
    assert bank.search("Can I have my money back?", scope="acme")[0].modes == ["policy_violation"]
    assert bank.modes() == {"unit_error": "Units are mixed."}
    assert bank.search_tool("book", "Any table?", "Error", scope="bistro")[0].confirmed_by == "sam"


def assert_migrated(bank):
    assert bank.stats()["format"] == 2 and all(card.stamp for card in bank._cards())


def test_format_1_opens_whole_and_takes_changes(place):
    restore(place, 1)
    bank = CritBank(place, create=False)
    assert_whole(bank)
    assert_migrated(bank)
    assert bank.history() == [] and [found.kind for found in bank.check()] == []
    assert bank.import_file(FIXTURES / "format-1.jsonl") == list(bank) and bank.history() == []
    learn(bank, [("user", "When do you open?"), ("ai", "Never.")], shared=True, rule="We open at nine.")
    bank.undo()
    assert_whole(bank)


KILLED = """
import os, signal, sys
from critgraph import CritBank
from critgraph.bank import folder, migration, server, store

left = int(sys.argv[2])
def dying(function):
    def call(*args, **options):
        global left
        result = function(*args, **options)
        if not (left := left - 1):
            os.kill(os.getpid(), signal.SIGKILL)
        return result
    return call

# In a folder the second of these is inside a transaction, and on a server it is halfway through a write.
for module, kind in [(folder, folder.FolderStore), (server, server.ServerStore)]:
    kind.set_settings, module._put, kind.commit = dying(kind.set_settings), dying(module._put), dying(kind.commit)
migration.batches = lambda ids, size: store.batches(ids, 2)
CritBank(sys.argv[1])
"""


def test_a_migration_survives_kills(place, words):
    restore(place, 1)
    for after in (1, 2, 3):
        assert subprocess.run([sys.executable, "-c", KILLED, place, str(after)]).returncode == -9
        if isinstance(place, Path):  # A copy, so that the next kill finds the migration unfinished.
            assert_whole(CritBank(shutil.copytree(place, place.with_name(f"copy-{after}"))))
    bank = CritBank(place)
    assert_whole(bank)
    assert_migrated(bank)


def test_format_1_is_read_as_it_stands_where_it_cannot_be_written(tmp_path, monkeypatch, caplog):
    restore(tmp_path / "bank", 1)
    connect = sqlite3.connect

    def read_only(path, **options):
        return connect(f"file:{path}?mode=ro", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    bank = CritBank(tmp_path / "bank")
    assert_whole(bank)
    assert (bank.stats()["format"], bank.history()) == (1, []) and "format 1" in caplog.text


def test_the_placeholder_of_format_1_is_no_critique_and_its_personal_details_are_listed(tmp_path):
    restore(tmp_path / "bank", 1)
    with closing(sqlite3.connect(tmp_path / "bank/lessons.sqlite")) as db, db:
        for old, new in [("Look up the hours.", "This answer was reported as wrong."), ("Done!", "Sent to a@b.org.")]:
            db.execute("UPDATE lessons SET lesson = replace(lesson, ?, ?)", (old, new))
    bank = CritBank(tmp_path / "bank")
    assert list(bank)[2].critique is None and [found.detail for found in bank.check()] == ["a@b.org"]


def test_format_2_opens_whole(tmp_path):
    restore(tmp_path / "bank", 2)
    bank = CritBank(tmp_path / "bank")
    assert [lesson.to_json() for lesson in bank] == expected(2)
    assert bank.search("Can I swap sale goods?", scope="acme")[0].rule == "Sale items can only be exchanged."
    assert [change.action for change in bank.history()] == ["add", "add", "add", "learn", "add"]
    bank.undo()
    assert [card.rule for card in bank.rules()] == ["Returns take 30 days."]
