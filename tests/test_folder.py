"""A bank's folder under crashes, damage and other processes."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from critgraph import CritBank, Lesson, build_bank
from critgraph.bank.tuning import Tuning
from critgraph.tasks import Text
from critgraph.testing import ScriptedModel

WRITER = """
import sys
from embedder import Words
from critgraph import CritBank
bank = CritBank(sys.argv[1], embedder=Words())
for number in range(int(sys.argv[3])):
    print(bank.add(f"{sys.argv[2]}{number}", "m", "c").id, flush=True)
"""


def writer(folder, name, count):
    command = [sys.executable, "-c", WRITER, folder, name, str(count)]
    return subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True)


def all_are_found(bank):
    return all(lesson in bank.search(lesson.question, k=10) for lesson in bank)


def test_processes_write_at_once(tmp_path, words):
    writers = [writer(tmp_path, name, 20) for name in "abc"]
    acknowledged = {line for process in writers for line in process.communicate()[0].split()}
    bank = CritBank(tmp_path, embedder=words())
    assert len(acknowledged) == 60 and {lesson.id for lesson in bank} == acknowledged
    assert all_are_found(bank)


def test_a_kill_loses_nothing_that_was_acknowledged(tmp_path):
    command = [sys.executable, Path(__file__).parent.parent / "benchmarks/kills.py", "3"]
    kills = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True, text=True)
    assert (kills.returncode, len(kills.stdout.splitlines())) == (0, 3), kills.stderr


def test_commands_work_while_an_app_has_the_bank(tmp_path):
    def command(*arguments):
        return subprocess.check_output([sys.executable, "-m", "critgraph", "bank", *arguments, "--bank", tmp_path])

    app = CritBank(tmp_path)
    own = app.add("How do I get my money back?", "m", "c")
    assert app.search("I want a refund") == [own]
    added = command("add", "--question", "Bake sourdough bread.", "--mistake", "m", "--critique", "c")
    command("remove", own.id)
    assert app.search("I want a refund") == []
    assert [lesson.id for lesson in app.search("How is bread baked?")] == added.decode().split()


FILLER = """
import os, resource, sys
from pathlib import Path
from embedder import Words
from critgraph import CritBank, Lesson
from critgraph.errors import BankError

folder, limit = Path(sys.argv[1]), sys.argv[2]
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
if limit == "file":
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, unlimited[1]))
else:
    (folder / "ballast").write_bytes(b"x" * 2_000_000)
bank, kept = CritBank(folder, embedder=Words()), []
try:
    while True:
        numbers = range(len(kept), len(kept) + 60)
        kept += bank.add_many(Lesson(question=f"a{n} b{n} c{n}", mistake="m", critique="c") for n in numbers)
except BankError as error:
    print(error)

def check(bank):
    assert sorted(lesson.id for lesson in bank) == sorted(lesson.id for lesson in kept)
    assert all(lesson in bank.search(lesson.question) for lesson in kept[::20])
    bank.close()

assert len(kept) > 100
check(bank)
check(CritBank(folder, embedder=Words()))
resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
(folder / "ballast").unlink(missing_ok=True)
kept.append(bank.add("there is room again", "m", "c"))
check(bank)
"""


@pytest.mark.parametrize("limit", ["file", "disk"])
def test_a_full_disk_is_named_and_leaves_the_bank_whole(tmp_path, limit):
    if limit == "disk" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    small = ["bwrap", "--dev-bind", "/", "/", "--size", "3500000", "--tmpfs", tmp_path] if limit == "disk" else []
    command = [*small, sys.executable, "-B", "-c", FILLER, tmp_path, limit]
    filled = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert filled.returncode == 0, filled.stderr
    assert f"Could not write to the bank at {tmp_path}" in filled.stdout and "disk is full" in filled.stdout


def test_threads_merging_one_lesson_lose_no_mode(empty):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: empty.add("q", "m", "c", [f"mode{number}"]), range(24)))
    assert len(empty.profile()) == 24


def fill(bank):
    """Enough for Chroma to have written its graph."""
    return bank.add_many(Lesson(question=f"a{n} b{n} c{n}", mistake="m", critique="c") for n in range(120))


def junk(file):
    file.write_bytes(b"x" * file.stat().st_size)


@pytest.mark.parametrize(
    ("part", "harm"),
    [
        ("chroma.sqlite3", Path.unlink),
        ("chroma.sqlite3", junk),
        ("*/index_metadata.pickle", Path.unlink),
        ("*/index_metadata.pickle", junk),
        ("*/data_level0.bin", lambda file: os.truncate(file, 5000)),
        ("*-*-*", shutil.rmtree),
    ],
)
def test_a_damaged_index_is_rebuilt(empty, tmp_path, words, part, harm):
    lessons = fill(empty)
    empty.close()
    copy = shutil.copytree(empty.folder, tmp_path / "copy")
    harm(next(copy.glob(f"chroma-index/*/{part}")))
    reopened = CritBank(copy, embedder=words())
    assert all(lesson in reopened.search(lesson.question) for lesson in lessons[::12])


def test_a_copy_is_a_full_backup_with_an_index_that_needs_no_rebuilding(bank, tmp_path, words):
    bank.remove(fill(bank)[0].id)
    bank.add("q", "m", "c", scope="acme", status="pending")
    bank.describe_modes({"stopping_early": "It stops."})
    bank.store_tuning(Tuning(generator="g", task="math", options={"k": 1}))
    copy = CritBank(shutil.copytree(bank.folder, tmp_path / "copy"), embedder=words())
    for read in (list, CritBank.modes, CritBank.tunings, CritBank.stats, lambda it: it.search("a5 b5 fence")):
        assert read(copy) and read(copy) == read(bank)
    assert len({seal.parent.name for seal in tmp_path.glob("*/chroma-index/*/seal")}) == 1


def on_disk(bank, *traces):
    files = [file.read_bytes() for file in bank.folder.rglob("*") if file.is_file()]
    return [any(trace in file for file in files) for trace in traces]


@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize("remover", ["the index's holder", "another", "another, once the holder has left"])
def test_a_removed_lesson_is_gone_from_the_disk(bank, words, flushed, remover):
    secret = bank.add("The password is swordfish", "swordfish " * 2000, "c", scope="ann@example.org")
    vector = (np.array(words().embed_query(secret.question), np.float32) / 2).tobytes()
    traces = b"swordfish", vector, b"ann@", secret.id.encode()
    if flushed:
        fill(bank)
    other = CritBank(bank.folder, embedder=words())
    assert other.search(secret.question, 1, secret.scope) == [secret] and all(on_disk(bank, *traces))
    if "left" in remover:
        bank.close()
    (other if "another" in remover else bank).remove(secret.id)
    assert on_disk(bank, b"swordfish") == [False]
    if remover == "another":
        bank.search("fence")
    assert not any(on_disk(bank, *traces))
    assert bank.search("How long is the fence?")[0].mistake == "Area: 12"


def test_a_new_index_holds_none_of_the_process_memory(empty):
    empty.add("q", "m", "c")  # Too few for Chroma to have written a vector.
    files = [*empty.folder.rglob("data_level0.bin"), *empty.folder.rglob("length.bin")]
    assert [any(file.read_bytes()) for file in files] == [False, False]


def test_a_removed_lesson_is_gone_from_an_unfinished_builds_journal(empty):
    weak = ScriptedModel(["swordfish", "uncriticised", "herring", "uncriticised"])
    labeller = ScriptedModel(lambda prompt: "" if "uncriticised" in prompt[0].text else "slip")
    options = {"task": Text(lambda text, gold: False), "modes": ["slip"], "progress": False, "concurrency": 1}
    report = build_bank(empty, [("one", "a"), ("two", "b")], models=labeller, weak=weak, samples=2, **options)
    assert (report.lessons, report.without_critique) == (2, 2)
    empty.remove(empty.search("one")[0].id)
    assert on_disk(empty, b"swordfish") == [False] and b"herring" in (empty.folder / "build.sqlite").read_bytes()


def test_an_index_is_not_used_for_another_banks_record(bank, words):
    bank.close()
    (bank.folder / "lessons.sqlite").unlink()
    successor = CritBank(bank.folder, embedder=words(salt="another model"))
    lesson = successor.add("How long is the fence?", "Area: 12", "c")
    assert successor.search(lesson.question) == [lesson]
