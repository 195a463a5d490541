"""Lessons and questions as people save them."""

import csv
import gzip
import io
import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from critgraph import Lesson, load_config
from critgraph.bank.files import as_csv_lines, read_lessons, read_modes
from critgraph.errors import InputError
from critgraph.learning.guessing import guess_task
from critgraph.questions import Question, read_questions
from critgraph.tasks import Json, Math, Text, ToolUse

# Each file has the columns of both lessons and questions.
NAMES = ["question", "answer", "mistake", "critique", "modes"]
ROWS = [
    ['a, b; "c"\nd', "007", "007", "NA", "x, y"],
    ["NA", "0.50", "0.50", "null", "x"],
    ["Café ½?", "NA", "1e3", "=1+1", "007"],
]
ITEMS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
JSONL = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in ITEMS)


def lessons_in(file):
    return [row.lesson for row in read_lessons(file)]


def table(header=NAMES, rows=ROWS, mark=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=mark, lineterminator="\n", **dialect).writerows([header, *rows])
    return text.getvalue()


CSV = table()
LOUD = [" Question ", "ANSWER", "Mistake\xa0", " CRITIQUE", "Mode"]
GOOD = {
    "clean.csv": CSV,
    "clean.tsv": table(mark="\t"),
    "clean.jsonl": JSONL,
    "clean.json": json.dumps(ITEMS, indent=2),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "zipped.TSV.GZ": gzip.compress(table(mark="\t").encode("utf-8-sig")),
    "zipped.jsonl.gz": gzip.compress(JSONL.encode()),
    "zipped.json.gz": gzip.compress(json.dumps(ITEMS).encode()),
    "still zipped.csv": gzip.compress(CSV.encode()),
    "unzipped by a browser.csv.gz": CSV,
    "WINDOWS.CSV": "\ufeff" + table(quoting=csv.QUOTE_ALL).replace("\n", "\r\n"),
    "windows.JSONL": "\ufeff" + JSONL.replace("\n", "\r\n"),
    "windows.Json": "\ufeff" + json.dumps(ITEMS),
    "old mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": table(mark=";"),
    "tabs.csv": table(mark="\t"),
    "headers.csv": table(LOUD),
    "headers.json": json.dumps([dict(zip(LOUD, row, strict=True)) for row in ROWS]),
    "spaces after commas.csv": CSV.replace(",007,007,NA,", ", 007, 007, NA, "),
    "empty rows.csv": ",,,,\n" * 150 + table(rows=[[], ROWS[0], [""] * 9, [" "], *ROWS[1:], []]),
    "empty rows.jsonl": "\n" + JSONL.replace("\n", "\n \n"),
    "title.csv": "Each question, and its answer\nQuestion\n\n" + CSV,
    "title with quotes.csv": '"Best" of 2026\n"Two\nlines",,\n' + CSV,
    "excel.csv": "\ufeffsep=;\nMy lessons;;\n;;\n" + table([*LOUD, ""], [[*row, ""] for row in ROWS], ";"),
    "index of pandas.csv": table(["", *NAMES], [[at, *row] for at, row in enumerate(ROWS)]),
    "header ends in a comma.csv": table([*NAMES, ""]),
    "no last line feed.csv": CSV.rstrip(),
    "numbers.jsonl": JSONL.replace('"0.50"', "0.50").replace('"1e3"', "1e3").replace('"007"}', '["007"]}'),
    "blanks of pandas.jsonl": JSONL.replace("}", ', "correction": NaN, "solution": NaN, "scope": null}'),
}
SAVE = "Save it in UTF-8 as"
BAD = {
    "short row.csv": (CSV + "q,a,m,c\n", "row 5 has only 4 of 5 cells"),
    "short row.tsv": (table(mark="\t") + "q\ta\tm\tc\n", "row 5 has only 4 of 5 cells"),
    "long row.csv": (CSV + "q, or not,a,m,c,x\n", "row 5 has 6 cells"),
    "shifted into a blank.csv": (CSV + "q, or not,a,m,c,\n", "row 5 has 6 cells"),
    "shifted under no header.csv": (table([*NAMES, ""]) + "q, or not,a,m,c,x\n", "row 5 has 6 cells"),
    "blank cell.csv": ("Title\n\n" + CSV + " ,a,m,c,x\n", "row 7.*question"),
    "unclosed quote.csv": (CSV + 'q,"a,m,c,x\n', "row 5: a quote"),
    "quote.tsv": (table(mark="\t") + '"Hi" is\ta\tm\tc\tx\n', "row 5: a quote"),
    "two files in one.csv": (CSV + CSV, "row 5 repeats the header"),
    "no header.csv": (table(["q", "a"]), "no header row names the columns question.*starts with 'q,a'"),
    "empty.csv": ("", "no header row"),
    "column twice.csv": (table([*NAMES[:-1], "Question"]), "row 1: two columns are called 'question'"),
    "key twice.jsonl": (JSONL + '{"question": "q", "question": "r"}', "line 4: two columns are called 'question'"),
    "no key.json": (json.dumps([*ITEMS, {"answer": "a"}]), "item 4.*question"),
    "list as question.jsonl": (JSONL + json.dumps(ITEMS[0] | {"question": ["q"]}), "line 4.*question"),
    "half an emoji.jsonl": (JSONL + json.dumps(ITEMS[0] | {"question": "\ud83d"}), "line 4.*question"),
    "too long.csv": (CSV + "q" * 200_001 + ",a,m,c,x", "row 5.*question.*200,?000"),
    "cut off.jsonl": (JSONL + '{"question": "q', "line 4: not valid JSON"),
    "lines.json": (JSONL, "line 2: not valid JSON.*one object a line"),
    "list.jsonl": (json.dumps(ITEMS, indent=2), "line 1: not valid JSON.*one list of objects"),
    "lists.json": ("[[]]", "item 1: expected an object"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "western.csv": (CSV.encode("cp1252"), f"line 5.*{SAVE}"),
    "wide.csv": (CSV.encode("utf-16"), SAVE),
    "wide without a mark.jsonl": (json.dumps(ITEMS[0]).encode("utf-16-le"), SAVE),
    "cut off.csv.gz": (gzip.compress(CSV.encode())[:-9], "cannot be read"),
    **{f"other{suffix}": (CSV, SAVE) for suffix in (".xlsx", ".parquet", ".txt", ".csv.zip", ".gz", "")},
}


def save(file, data):
    file.write_bytes(data if isinstance(data, bytes) else data.encode())
    return file


def configure(folder, url):
    tables = (f'[models.{stage}]\nmodel = "m"\nbase_url = "{url}"\n' for stage in ("generator", "trial"))
    return save(folder / "critgraph.toml", "".join(tables))


@pytest.mark.parametrize("name", GOOD)
def test_every_form_reads_as_the_clean_file_does(tmp_path, name):
    file = save(tmp_path / name, GOOD[name])
    assert read_questions(file, Text()) == [Question(*row[:2]) for row in ROWS]
    assert guess_task(file, None, None) == {"name": "text"}
    assert [[item.question, item.mistake, item.critique, ", ".join(item.modes)] for item in lessons_in(file)] == [
        [row[0], *row[2:]] for row in ROWS
    ]


def test_to_the_commands_every_form_is_the_same_file(cli, tmp_path, server):
    fake, exports, calls = server("right"), set(), set()
    configure(tmp_path, fake.url)
    for name, data in GOOD.items():
        save(tmp_path / name, data)
        assert cli("bank", "import", name, "--bank", "b")[1] == "Imported 3. The bank holds 3.\n", name
        assert json.loads(cli("bank", "build", name, "--bank", "b", "--samples=1", "--json")[1])["questions"] == 3
        exports.add(cli("bank", "export", "--bank", "b")[1])
        calls.add(len(fake.bodies))
    assert len(exports) == len(calls) == 1 and fake.bodies


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_says_where_and_why_and_changes_nothing(cli, tmp_path, dead_url, name):
    data, message = BAD[name]
    files = {save(tmp_path / name, data), configure(tmp_path, dead_url)}
    for command in (("bank", "import"), ("bank", "build"), ("eval",)):
        status, out, error = cli(*command, name, "--bank", "new")
        assert (status, out) == (1, "") and re.search(f"Error: {name}.*{message}", error), command
    assert set(tmp_path.iterdir()) == files


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("scop", "acme", "Did you mean 'scope'"),
        ("status", "done", "status: Input should be 'active', 'pending' or 'retired'"),
        ("mode,modes", "a,b", "both mode and modes"),
        ("modes", "[a", "modes: not a JSON list"),
    ],
)
def test_a_bad_field_of_a_lesson_leaves_the_bank_as_it_was(bank, tmp_path, columns, cells, message):
    before = list(bank)
    with pytest.raises(InputError, match=f"l.csv, row 2.*{message}"):
        bank.import_file(save(tmp_path / "l.csv", f"question,mistake,critique,{columns}\nq,m,c,{cells}"))
    assert list(bank) == before


def test_a_further_column_is_left_out_with_a_warning(tmp_path, caplog):
    file = save(tmp_path / "l.csv", "Question ID,Question,Mistake,Critique,Source Model\n1,q,'-' is wrong,c,small")
    [lesson] = lessons_in(file)
    assert (lesson.mistake, lesson.source_model) == ("'-' is wrong", "small") and "'question_id'" in caplog.text


def test_a_blank_after_the_last_cell_is_dropped_only_where_no_cell_can_have_moved(tmp_path):
    assert read_questions(save(tmp_path / "q.csv", "question,answer\nq,1,\n"), Math()) == [Question("q", "1")]
    with pytest.raises(InputError, match="row 2 has 4 cells"):
        read_questions(save(tmp_path / "q.csv", "question,answer,solution\nHalf of 1,000?,500,\n"), Math())


def test_paths_that_lead_to_no_rows(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save(tmp_path / "q.csv", "question,answer\n")
    for path, message in {"~/q.csv": "no questions in ~/q.csv", "~": "no .json file", "~/typo": "No such file"}.items():
        with pytest.raises(InputError, match=message):
            read_questions(path, Math())


def test_a_file_of_modes(tmp_path):
    assert read_modes(save(tmp_path / "m.csv", "Modes\n Name ;Description\na  b;First.\nc;\n")) == {
        "a b": "First.",
        "c": "",
    }
    for text, message in {
        "name,descripton\na,b": "Did you mean 'description'",
        "name,description\na,b\na,c": "row 3: an earlier row describes 'a' differently",
        "name,description\n,b": "row 2: name: must not be blank",
        f"name\n{'a' * 101}": "row 2: name: .* at most 100",
    }.items():
        with pytest.raises(InputError, match=message):
            read_modes(save(tmp_path / "m.csv", text))


FORMULAS = ["=1+1", "+1", "-5", "@SUM(A1)", " =1", "\t=2", "\r\n=3", "'=1", "''-1", '=HYPERLINK("x","y")']
texts = (st.text("'=-@ \t\r\n\0\",;a\u2028é") | st.text()).filter(str.strip)
names = texts.map(lambda text: text[:100]).filter(str.strip)
lessons = st.builds(
    Lesson,
    question=texts,
    mistake=texts,
    critique=texts,
    correction=st.none() | texts,
    modes=st.lists(names, max_size=2),
    tools=st.lists(names, max_size=2),
    history=st.lists(st.fixed_dictionaries({"role": st.just("user"), "content": texts}), max_size=2),
    scope=st.none() | texts.map(str.strip),
    status=st.sampled_from(["active", "pending", "retired"]),
    rule=names,
    verbatim=st.booleans(),
    expires_at=st.none() | st.datetimes(),
    replaces=st.lists(st.just("0123456789abcdef")),
    thread=st.none() | texts,
)


@given(lessons)
@example(Lesson(question="question", mistake="007", critique=" a\r\nb\r", scope="-1"))
def test_any_lesson_comes_back_equal_from_csv(tmp_path_factory, lesson):
    file = save(tmp_path_factory.getbasetemp() / "any.csv", "".join(as_csv_lines([lesson])))
    assert [(row.lesson, row.exported) for row in read_lessons(file)] == [(lesson, True)]


@pytest.mark.parametrize(("name", "option"), [("out.jsonl", []), ("out.csv", ["--csv"])])
def test_export_then_import_gives_equal_lessons_and_no_formula(cli, tmp_path, name, option):
    rows = [dict.fromkeys(["question", "mistake", "critique", "correction", "modes"], text) for text in FORMULAS]
    assert cli("bank", "import", str(save(tmp_path / "in.json", json.dumps(rows))), "--bank", "a")[0] == 0
    exported = cli("bank", "export", "--bank", "a", *option)[1]
    assert cli("bank", "import", str(save(tmp_path / name, exported)), "--bank", "b")[0] == 0
    first, second = (json.loads(cli("bank", "list", "--json", "--bank", bank)[1]) for bank in "ab")
    assert first == second and {lesson["mistake"] for lesson in second} == set(FORMULAS)
    if option:
        cells = [cell for row in csv.reader(io.StringIO(exported, newline="")) for cell in row]
        assert "'=1+1" in cells and not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize(
    ("line", "nearest"),
    [
        ("ROUNDS = 1", "rounds"),
        ("min-confidence = 0.5", "min_confidence"),
        ('method = "atuo"', "auto"),
        ('task = "maths"', "math"),
        ('task = { nmae = "sql" }', "name"),
        ("budget = { second = 1 }", "seconds"),
        ('prompts = { critik = "Hm." }', "critic"),
        ("costs.m.ouput = 1", "output"),
        ("model.critic = {}", "models"),
        ('models.critic.baseURL = ""', "base_url"),
        ("models.critic.serve.gpu = [0]", "gpus"),
        ('models.weak = [{ modle = "m" }]', "model"),
    ],
)
def test_a_typo_in_the_config_names_the_nearest_key(tmp_path, dead_url, line, nearest):
    file = save(tmp_path / "c.toml", f'\ufeff{line}\nmodels.generator = {{ model = "m", base_url = "{dead_url}" }}')
    with pytest.raises(InputError, match=f"Did you mean '{nearest}'"):
        load_config(file).create_graph()


def test_an_import_cannot_move_lessons_between_scopes(empty, tmp_path):
    (tmp_path / "l.csv").write_text("question,mistake,critique,scope\nq,m,c,\nq,m,c,acme\n")
    assert [lesson.scope for lesson in empty.import_file(tmp_path / "l.csv", scope="acme")] == ["acme"]
    with pytest.raises(InputError, match="row 3 belongs to the scope 'acme'"):
        empty.import_file(tmp_path / "l.csv", scope="other")


def test_questions_in_the_layouts_of_gsm8k_and_math(tmp_path):
    (tmp_path / "q.jsonl").write_text(
        '{"question": "a", "answer": "1+1=<<1+1=2>>2\\n#### 2"}\n'
        '{"problem": "b", "solution": "So \\\\boxed{3}.", "level": "Level 1"}\n'
        '{"problem": "c", "solution": "So \\\\boxed{0.5}.", "answer": 0.50}\n'
    )
    assert read_questions(tmp_path / "q.jsonl", Math()) == [
        Question("a", "1+1=<<1+1=2>>2\n#### 2"),
        Question("b", r"So \boxed{3}.", r"So \boxed{3}."),
        Question("c", "0.50", r"So \boxed{0.5}."),
    ]


def test_other_columns_and_rows_from_python():
    rows = [{"The Prompt": "a", "gold": 0}, ("b", 1), ("b", 1)]
    named = read_questions(rows, Math(), question_column="the prompt", answer_column="Gold")
    assert named == [Question("a", "0"), Question("b", "1")]
    with pytest.raises(InputError, match=r"Question 1 has no question or problem\. Its columns are the_prompt, gold"):
        read_questions(rows, Math())
    with pytest.raises(InputError, match="Question 1 has no answer"):
        read_questions([("q", float("nan"))], Math())


def test_a_folder_of_one_file_per_problem(tmp_path):
    (tmp_path / "algebra").mkdir()
    (tmp_path / "algebra/1.json").write_text('{"problem": "p", "solution": "s"}')
    assert read_questions(tmp_path, Math()) == [Question("p", "s", "s")]


@pytest.mark.parametrize("task", [Json(), ToolUse("pay")])
def test_numbers_inside_a_gold_value_stay_numbers(tmp_path, task):
    gold = '{"id": "007", "amounts": [4, 0.5]}'
    (tmp_path / "q.jsonl").write_text(f'{{"question": "Pay.", "answer": {gold}}}')
    assert read_questions(tmp_path / "q.jsonl", task)[0].expected == gold
