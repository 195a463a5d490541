"""What a bank does, in a folder and on a real Chroma server alike."""

import itertools
import json
import random
import uuid

import httpx2
import numpy as np
import pytest
from chromadb.errors import InternalError
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_openai import OpenAIEmbeddings

from critgraph import CritBank, Lesson
from critgraph.bank import chroma
from critgraph.bank.index import memory_client
from critgraph.errors import BankError, InputError


@pytest.fixture
def bank(place, words):
    return CritBank(place, embedder=words())


def test_a_lesson_comes_back_whole(bank, place, words):
    text = 'Ünï 漢字 😀 "q"\n\t{x}\x00 '
    history = [{"role": "user", "content": "earlier"}]
    added = bank.add(text, "m", "c", ["a b"], "k", "acme", history=history, source_model="s", labelled_by="me")
    reopened = CritBank(place, embedder=words())
    assert list(reopened) == [added] == [reopened.get(added.id)]
    assert (added.question, added.scope, added.source_model, added.labelled_by) == (text, "acme", "s", "me")
    assert reopened.stats()["format"] == 2


def test_the_same_mistake_merges_and_loses_nothing(bank):
    first = bank.add("q", "m", "First thought.", ["a"], "fix")
    bank.add("q ", "m", "Second thought.", ["b", "a"])
    merged = bank.add("q", "m", "First thought.")
    assert (len(bank), merged.id, merged.created_at) == (1, first.id, first.created_at)
    assert (merged.modes, merged.critique, merged.correction) == (
        ["a", "b"],
        "First thought.\n\nSecond thought.",
        "fix",
    )
    assert bank.add("q", "m", "c", scope="acme").id != first.id


def test_search_ranks_by_likeness_then_mode_and_skips_the_unrelated(bank):
    near = bank.add("red apples in a bowl", "m1", "c", ["a"])
    twin = bank.add("red apples in a bowl", "m2", "c", ["b"])
    far = bank.add("green apples on a tree", "m", "c", ["b"])
    bank.add("income taxation", "m", "c", ["b"])
    assert bank.search("red apples in a bowl", k=5, modes=["a"]) == [near, far, twin]
    assert bank.search("red apples in a bowl", k=1, modes=["b"]) == [twin]
    assert bank.search("quantum physics") == []


def on_places(question, query, places, **fields):
    return [
        Lesson(question=question.format(place), mistake="m", critique="c", correction=query.format(place), **fields)
        for place in places
    ]


MAYOR = ("who runs {}", "```sql\nSELECT mayor FROM towns WHERE name = '{}';\n```")
RIVERS = ("rivers near {}", "SELECT count(*) FROM rivers JOIN banks USING (id) WHERE town = '{}'")
LONG_NAME = "upper little market snoring"


def test_code_is_found_by_its_shape_and_the_same_entity_comes_next(bank):
    mayors = bank.add_many(on_places("please tell me " + MAYOR[0], MAYOR[1], ["ayr", "bath", "deal"]))
    rivers = bank.add_many(on_places("please tell me " + RIVERS[0], RIVERS[1], [LONG_NAME, "ely"]))
    first, second, third = bank.search(f"please tell me who runs {LONG_NAME}")
    assert (first in mayors, second, third in mayors) == (True, rivers[0], True)
    assert bank.search("quantum physics") == []


def test_prose_is_found_by_its_entity(bank):
    bank.add_many(on_places("please tell me " + MAYOR[0], "The mayor of '{}' does.", ["ayr", "bath", "deal"]))
    rivers = bank.add_many(on_places("please tell me " + RIVERS[0], "'{}' has none.", [LONG_NAME, "ely"]))
    assert bank.search(f"please tell me who runs {LONG_NAME}", k=1) == rivers[:1]


def test_an_exception_on_the_same_question_outranks_the_usual_shape(bank):
    bank.add_many(on_places(*MAYOR, ["ayr", "bath", "deal", "ely", "hove"]))
    # The same words, so that the regression cannot tell it from these.
    bank.add_many(on_places(MAYOR[0], MAYOR[1].replace("{}", "york"), ["york!", "york?", "york."]))
    exception = bank.add("who runs york", "m", "c", ["a"], "```sql\nSELECT chair FROM councils LIMIT 1;\n```")
    assert bank.search("who runs york", k=1, modes=["a"]) == [exception]


def test_hidden_lessons_teach_a_search_nothing(bank):
    asked = f"please tell me who runs {LONG_NAME}"
    bank.add_many(on_places("please tell me " + MAYOR[0], MAYOR[1], ["ayr", "bath"]))
    bank.add_many(on_places("please tell me " + RIVERS[0], RIVERS[1], [LONG_NAME, "ely"]))
    before = bank.search(asked, k=4)
    for hidden in ({"scope": "acme"}, {"status": "pending"}):
        bank.add_many(on_places("please tell me " + MAYOR[0], RIVERS[1], ["deal", "hove", "rye", "york"], **hidden))
    assert bank.search(asked, k=4) == before
    assert "rivers" in bank.search(asked, k=1, scope="acme")[0].correction


def test_a_small_scope_is_found_among_many_closer_strangers(bank):
    bank.add_many(Lesson(question=f"refund order {n}", mistake="m", critique="c", scope="big") for n in range(300))
    own = bank.add("refund my late order please", "m", "c", ["late"], scope="small")
    assert bank.search("refund order", scope="small") == [own]
    assert bank.search("refund order") == []
    assert (bank.profile("small"), bank.profile("big"), bank.profile()) == ({"late": 1}, {}, {})


def jumbled(count, **fields):
    chance = random.Random(0)
    questions = (" ".join(f"w{chance.randrange(60)}" for _ in range(8)) for _ in range(count))
    return [Lesson(question=question, mistake="m", critique="c", **fields) for question in questions]


def test_a_scope_of_any_size_gets_its_own_nearest(bank, monkeypatch):
    monkeypatch.setattr(chroma, "_FEW", 10)
    monkeypatch.setattr(chroma, "_MOST_IDS", 20)
    monkeypatch.setattr(chroma, "_MOST_SPARE", 4)
    closer = ("w1 w2 " * (2 + n % 7) + f"n{n} " * (1 + n % 3) + f"m{n % 11}" for n in range(300))
    bank.add_many(Lesson(question=question, mistake="m", critique="c", scope="big") for question in closer)
    bank.min_similarity = -1
    for size in (5, 15, 30):
        own = bank.add_many(jumbled(size, scope=f"of {size}"))
        best = bank.add("w1 w2 and more", "m", "c", scope=f"of {size}")
        first, *rest = bank.search("w1 w2", k=size + 1, scope=f"of {size}")
        assert first == best and {lesson.id for lesson in rest} == {lesson.id for lesson in own}


@pytest.mark.parametrize("at_once", [15, 400])
def test_a_much_repeated_question_hides_no_other(bank, at_once):
    for first in range(0, 400, at_once):
        bank.add_many(Lesson(question="w1 w2 w3", mistake=f"m{first + n}", critique="c") for n in range(at_once))
    others = bank.add_many(jumbled(100))
    nearest = [bank._store.nearest(bank._store.vectors([other.id])[other.id][0], 64, None) for other in others]
    # Chroma's search is approximate. With the twins left equal, it misses about 30.
    assert sum(lesson.id not in found for lesson, found in zip(others, nearest, strict=True)) <= 5
    assert bank.search("w1 w2 w3", k=1)[0].question == "w1 w2 w3"


def test_a_retired_lesson_is_kept_until_it_is_approved_again(bank):
    first, second = bank.add("apples", "m", "c", ["a"]), bank.add("apples again", "m", "c")
    assert bank.search("apples", without=[first.id]) == [second]
    with pytest.raises(InputError, match="no lesson nope"):
        bank.retire(second.id, "nope")
    assert [lesson.status for lesson in bank.retire(first.id)] == ["retired"]
    assert (len(bank), bank.search("apples"), bank.select(["a"])) == (2, [second], [])
    assert bank.approve(first.id) == [first.changed(revision=3)]
    assert [lesson.id for lesson in bank.search("apples")] == [first.id, second.id]


def test_pending_lessons_are_kept_but_never_shown(bank):
    bank.add("apples", "m", "unapproved", ["a"], status="pending")
    assert (len(bank), bank.search("apples"), bank.select(["a"]), bank.modes()) == (1, [], [], {})
    active = bank.add("apples", "m", "approved", ["a"])
    apart = bank.add("apples", "m", "unapproved", status="pending")
    assert (bank.get(active.id), apart.status, apart.critique, len(bank)) == (active, "pending", "unapproved", 2)
    assert [lesson.critique for lesson in bank.search("apples")] == ["approved"]


def test_each_opener_sees_the_others_writes(bank, place, words):
    other = CritBank(place, embedder=words())
    first = bank.add("apples", "m", "c", ["a"])
    assert bank.search("apples") == other.search("apples") == [first]
    second = other.add("apples again", "m", "c", ["b"])
    other.remove(first.id)
    assert bank.search("apples") == other.search("apples") == [second]
    other.add("apples again", "m", "c", ["new"])
    assert bank.profile() == {"b": 1, "new": 1}


def test_removing_an_unknown_id_removes_nothing(bank):
    kept = bank.add("q", "m", "c")
    with pytest.raises(InputError, match="no lesson nope"):
        bank.remove(kept.id, "nope")
    assert len(bank) == 1


def test_export_edit_import(bank, tmp_path):
    lessons = [bank.add("q1", "m", "old", ["a", "b"]), bank.add("q2", "m", "c", scope="s", status="pending")]
    file = tmp_path / "all.jsonl"
    file.write_text("".join(json.dumps(lesson.to_json()) + "\n" for lesson in lessons))
    assert bank.import_file(file) == lessons
    file.write_text(json.dumps(lessons[0].to_json() | {"critique": "new", "modes": ["b"]}))
    [edited] = bank.import_file(file)
    assert (len(bank), edited.critique, edited.modes) == (2, "new", ["b"])


def test_a_description_stays_in_its_scope(bank):
    bank.add("q", "m", "c", ["a", "b"])
    bank.describe_modes({"a": "For all.", "unused": "Carried by no lesson."})
    bank.describe_modes({"b": "For acme."}, scope="acme")
    assert (bank.modes(), bank.modes("acme")) == ({"a": "For all.", "b": ""}, {"a": "For all.", "b": "For acme."})


def test_another_embedder_is_refused(bank, place, words):
    bank.add("q", "m", "c")
    for other in (DeterministicFakeEmbedding(size=8), words(salt="same class, other model")):
        with pytest.raises(BankError, match="filled with the embedder Words"):
            CritBank(place, embedder=other)
    unnamed = CritBank(place)
    assert len(list(unnamed)) == 1
    with pytest.raises(BankError, match="all-MiniLM-L6-v2 gives different vectors"):
        unnamed.search("q")


def test_openais_embedder_sends_text_to_another_server(tmp_path, words):
    sent = []

    def embeddings(request):
        sent.extend(texts := json.loads(request.content)["input"])
        return httpx2.Response(200, json={"data": [{"embedding": row} for row in words().embed_documents(texts)]})

    client = httpx2.Client(transport=httpx2.MockTransport(embeddings))
    embedder = OpenAIEmbeddings(model="m", base_url="http://127.0.0.1/v1", api_key="k", http_client=client)
    bank = CritBank(tmp_path, embedder=embedder)
    assert [bank.add("red apples", "m", "c")] == bank.search("apples")
    assert sent[-2:] == ["red apples", "apples"] and embedder.check_embedding_ctx_length


def test_more_rows_are_read_than_chroma_gives_at_once():
    client, name, rows = memory_client(), uuid.uuid4().hex, 33_000
    collection = chroma.open_collection(client, name, ef_construction=4, max_neighbors=4, sync_threshold=rows + 1)
    for first in range(0, rows, 5000):
        numbers = np.arange(first, min(first + 5000, rows))
        collection.add(list(map(str, numbers)), np.column_stack([np.cos(numbers), np.sin(numbers)]))
    assert len({id_ for page in chroma.pages(collection, ["metadatas"]) for id_ in page["ids"]}) == rows
    client.delete_collection(name)


def test_a_newer_format_is_refused(bank, place):
    bank._store.set_settings({"format": 3}, replace=True)
    with pytest.raises(BankError, match=r"format 3.*Upgrade"):
        CritBank(place)


def test_a_missing_bank_is_not_made_unasked(place):
    with pytest.raises(BankError, match="Could not open"):
        CritBank(place, create=False)


def test_a_read_that_meets_another_workers_write_is_tried_again(words, monkeypatch):
    bank = CritBank(uuid.uuid4().hex, embedder=words(), client=memory_client())
    query, fails = bank._store._lessons.query, itertools.cycle([True, False])

    def unsteady(*args, **options):
        if next(fails):
            raise InternalError("Error creating hnsw segment reader: Nothing found on disk")
        return query(*args, **options)

    monkeypatch.setattr(bank._store._lessons, "query", unsteady)
    assert [bank.add("apples", "m", "c")] == bank.search("apples")


def test_a_dead_server_is_named(dead_url):
    with pytest.raises(BankError, match=dead_url):
        CritBank(dead_url)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question": " "}, "question: must not be blank"),
        ({"scope": ""}, "scope must be a name"),
        ({"corection": "x"}, "Did you mean 'correction'"),
        ({"mistake": "x" * 200_001}, "mistake: .* at most 200000"),
        ({"critique": "\ud800"}, "critique"),
    ],
)
def test_a_bad_lesson_is_refused(empty, change, message):
    with pytest.raises(InputError, match=message):
        empty.add(**({"question": "q", "mistake": "m", "critique": "c"} | change))
    assert len(empty) == 0


def test_the_default_embedder_knows_likeness_and_reads_past_a_long_preamble(tmp_path):
    bank = CritBank(tmp_path)
    preamble = "Please follow the house style in every reply. " * 40
    asked = ["How do I get my money back?", preamble + "Bake sourdough bread.", preamble + "Repair a bicycle chain."]
    lessons = [bank.add(question, "m", "c") for question in asked]
    assert bank.search("I want a refund") == lessons[:1]
    assert [bank.search(question, k=1) for question in asked[1:]] == [[lessons[1]], [lessons[2]]]
