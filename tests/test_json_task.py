import json
import time

import pytest
from pydantic import BaseModel

from critgraph import Models, build_bank, create_graph
from critgraph.errors import InputError
from critgraph.tasks.json import Json
from critgraph.tasks.structured import schemas
from critgraph.testing import ScriptedModel

ORDER = {
    "type": "object",
    "required": ["name"],
    "properties": {"name": {"type": "string"}, "sizes": {"type": "array", "items": {"$ref": "#/$defs/size"}}},
    "$defs": {"size": {"type": "integer"}},
}


class Order(BaseModel):
    name: str
    sizes: list[int] = []


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('{"b": 1.0,\n "a": "é"}', '{"a": "é", "b": 1}'),
        ('Here:\n```json\n{"a": [1]}\n```\nSee note [2].', '{"a": [1]}'),
        ('First {"a": 1}, but really {"a": 2}.', '{"a": 2}'),
        ('Fill {name} in, [as asked]: {"a": "} ```"}', '{"a": "} ```"}'),
        ('<think>{"a": 1}</think>[1, 2]', "[1, 2]"),
        ('{"a": "x <think>y</think>"}', '{"a": "x <think>y</think>"}'),
        ('```json\n{"a": [1,\n```\nAgain:\n```json\n{"a": 2}\n```', '{"a": 2}'),
        ("The list is [1, 2].", "[1, 2]"),
        ("null", "null"),
        ('```json\n"paid"\n```', '"paid"'),
        (r'"\ud800"', r'"\ud800"'),
        ('{"a": {"b": 1}', None),
        ('{"a": {"b": 1},}', None),
        ("{'a': [1, 2]}", None),
        ('{a: {"b": 1}}', None),
        ('[{"a": 1}, {"a": 2}, ...]', None),
        ('{"a": 1}, "b": {"c": 2}}', None),
        ('```json\n"a": [1]\n```', None),
        ('{"a": NaN, "b": [1]}', None),
        ("[1e999]", None),
        ("There are 3.", None),
        ('Here is the JSON for "Bob":\n\n{"a": 1}', '{"a": 1}'),
        ('The JSON for "Bob": {"a": 1}', '{"a": 1}'),
        ('```json\n{"a": 1}\n```\nAnother would be:\n{"a": 2}', '{"a": 1}'),
        ("The list is [1].", "[1]"),
        ('Read it as data["a"].', None),
        ("I cannot tell [1].\n[1] Wikipedia", None),
        ("", None),
    ],
)
def test_extraction(reply, value):
    assert Json().extract(reply) == value


@pytest.mark.parametrize("value", ['```json\n{"a": 1}\n```', '```json{"a": 1}```', '{"a": 1}'])
@pytest.mark.parametrize(
    "prose", ['Read it as data["a"].', "Sources:\n[1] Wikipedia", "Empty case: []", 'I left "b": ["x"] out.']
)
def test_later_prose_displaces_nothing(value, prose):
    assert Json().extract(f"{value}\n\n{prose}") == '{"a": 1}'


@pytest.mark.parametrize(
    ("reply", "gold", "verdict"),
    [
        ('{"b": 2, "a": 1.0}', '{"a": 1, "b": 2}', True),
        ('{"a": [1]}', {"a": [1.0]}, True),
        ("[true]", [1], False),
        ('["1"]', [1], False),
        ("[1, 2]", [2, 1], False),
        ('{"a": null}', {}, False),
        ("No idea.", [], False),
        ("[1]", "not JSON", None),
        ("[1]", [float("nan")], None),
    ],
)
def test_grading(reply, gold, verdict):
    assert Json().grade(reply, gold) is verdict


def test_agreement():
    assert [Json().same("[1]", other) for other in ("[1.0]", "[true]", "[")] == [True, False, None]


@pytest.mark.parametrize("kind", ["dict", "file", "model"])
def test_each_violation_has_its_path(kind, tmp_path):
    (tmp_path / "order.json").write_text(json.dumps(ORDER))
    task = Json({"dict": ORDER, "file": tmp_path / "order.json", "model": Order}[kind])
    assert '"sizes"' in task.instructions
    assert task.check("", '{"name": "mug", "sizes": [1.0]}') is None
    _, missing, wrong = task.check("", '{"sizes": [1, "big"]}').splitlines()
    assert "name" in missing and "required" in missing
    assert wrong.startswith("- $.sizes[1]: ") and "integer" in wrong
    assert "no whole" in task.check("", '{"name": ')


def test_formats_and_older_drafts():
    assert "date" in Json({"format": "date"}).check("", '"2024-02-30"')
    draft4 = {"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": True}
    assert "minimum" in Json(draft4).check("", "1")


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, r"invalid at \$.type"),
        ({"pattern": "("}, "invalid"),
        ({"$schema": 4}, "invalid"),
        ({"items": {"$ref": "#/$defs/missing"}}, "does not hold"),
        ({"const": {1}}, "cannot be read"),
        ("missing.json", "cannot be read"),
        (Order(name="mug"), "model class"),
    ],
)
def test_a_bad_schema_is_refused(schema, message):
    with pytest.raises(InputError, match=message):
        Json(schema)


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(InputError, match="Nothing is fetched"):
        Json({"$ref": "#/parts/a", "parts": {"a": {"$ref": (tmp_path / "other.json").as_uri()}}})


@pytest.mark.parametrize(
    "reply",
    ["{" * 100_000, "[" * 50_000 + "]" * 50_000, '{"a":' * 20_000, "{}" * 20_000 + "}", '["\\' * 30_000, "9" * 100_000],
    ids=range(6),
)
def test_junk_fails_quickly(reply):
    started = time.process_time()
    assert Json(ORDER).check("", reply) and Json().grade(reply, [1]) is False
    assert time.process_time() - started < 3


def test_validation_is_bounded(monkeypatch):
    monkeypatch.setattr(schemas, "_SECONDS", 0.05)
    branch = {"items": {"$ref": "#"}}
    assert "takes over" in Json({"oneOf": [branch, branch]}).check("", "[" * 40 + "]" * 40)
    many = json.dumps([{"a": number} for number in [*range(8000), 7999]])
    assert "unique" in Json({"uniqueItems": True}).check("", many)
    assert len(Json({"items": {"type": "string"}}).check("", many).splitlines()) == 22


@pytest.mark.parametrize(
    ("schema", "shape"),
    [
        ({"pattern": "^(a+)+$"}, '"{}"'),
        ({"unevaluatedProperties": False, "patternProperties": {"^(a+)+$": {}}}, '{{"{}": 1}}'),
    ],
)
def test_a_pattern_is_bounded_and_the_next_value_is_checked(schema, shape, monkeypatch):
    monkeypatch.setattr(schemas, "_SECONDS", 0.2)
    task = Json(schema)
    assert "takes over" in task.check("", shape.format("a" * 60 + "!"))
    assert task.check("", shape.format("aaa")) is None
    assert task.check("", shape.format("b")).startswith("The JSON breaks its schema:\n- $: ")


def test_a_bad_gold_answer_is_refused():
    for gold, message in [("mug", "must be JSON"), ({"name": 1}, r"\$.name")]:
        with pytest.raises(InputError, match=message):
            Json(ORDER).read("q", gold, {})


def test_the_graph_repairs_a_violation():
    model = ScriptedModel(lambda prompt: '{"name": "mug"}' if "$.name" in str(prompt) else '{"name": 1}')
    assert create_graph(Models(model), task=Json(Order)).invoke({"question": "A mug"})["value"] == '{"name": "mug"}'


def test_a_build(empty):
    rows = [{"question": "A mug", "answer": {"sizes": [1], "name": "mug"}}]
    weak = ScriptedModel(['{"name": "cup"}', '{"name": "mug", "sizes": [1.0]}', "A mug it is."])
    models = Models(ScriptedModel("It renamed the mug."))
    report = build_bank(empty, rows, models=models, weak=weak, task=Json(ORDER), samples=3, progress=False)
    assert (report.wrong, report.right, report.non_attempts) == (1, 1, 1)
    assert [lesson.correction for lesson in empty] == ['{"sizes": [1], "name": "mug"}']
