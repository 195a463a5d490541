import json
import sys
import tomllib

import pytest
from test_evaluate import asked, doubles, rows

from critgraph import CritBank
from critgraph.errors import InputError, StageError
from critgraph.learning import folds as folds_module
from critgraph.learning.folds import split
from critgraph.learning.guessing import guess_task
from critgraph.models.finding import find_models
from critgraph.questions import Question


def learner(body):
    """Right only after an example."""
    if "structured_outputs" in body:
        return "wrong_operation"
    if "critique the attempt" in body["messages"][-1]["content"]:
        return "Doubling is times two."
    taught = any(message["role"] == "assistant" for message in body["messages"])
    return f"\\boxed{{{2 * asked(body['messages'][-1]['content']) * taught}}}"


def labelled(file, numbers):
    lines = (f'{question};"Take it twice. That is {gold}.\n#### {gold}"\n' for question, gold in doubles(numbers))
    file.write_text("Ask;Gold\n" + "".join(lines))
    return (str(file), "--question-column", "ask", "--answer-column", "gold")


def test_try_tests_every_row_without_its_own_lesson_and_leaves_a_working_config(cli, server, tmp_path):
    small, large = server(learner, ["m-1B"]), server(learner, ["m-70B"])
    command = ("try", *labelled(tmp_path / "d.csv", range(1, 13)), "--url", small.url, "--url", large.url)
    command += ("--system-prompt", 'Be "brief".\nAlways.', "--arm", "nearest-few-shot@20")
    status, out, err = cli(*command)
    assert status == 0, err
    assert "Task: math. Model: m-70B. It learns from m-1B." in err and "Roughly" in err and "wrong " in err
    assert "12/0" in out and "better" in out and "5 folds" in out and "12 lessons took 36 calls" in out
    folder = tmp_path / "critgraph-try"
    for arm in ("after", "nearest-few-shot@20"):
        assert [row["grade"] for row in rows(folder, arm)] == ["right"] * 12
        assert not any(lesson["question"] == row["question"] for row in rows(folder, arm) for lesson in row["lessons"])
    assert {lesson.source_model for lesson in CritBank(folder / "bank")} == {"m-1B"}

    calls = len(small.bodies) + len(large.bodies)
    again = json.loads(cli(*command, "--json")[1])
    assert len(small.bodies) + len(large.bodies) == calls
    assert [arm["accuracy"]["count"] for arm in again["arms"]] == [0, 12, 12]
    assert cli("ask", "What is the double of 40?", "--config", again["config"])[1] == "\\boxed{80}\n"
    assert large.bodies[-1]["messages"][0] == {"role": "system", "content": 'Be "brief".\nAlways.'}


def test_try_keeps_an_edited_config_and_never_delivers_a_stale_bank(cli, server, tmp_path):
    url = ("--url", server(learner).url)
    config = tmp_path / "critgraph-try" / "critgraph.toml"
    config.parent.mkdir()
    config.write_text("# mine")
    assert "critgraph-2.toml" in cli("try", *labelled(tmp_path / "d.csv", [1, 2]), *url)[1]
    assert config.read_text() == "# mine"

    def bank_after(numbers, *more):
        written = json.loads(cli("try", *labelled(tmp_path / "d.csv", numbers), *url, "--json", *more)[1])["config"]
        name = tomllib.loads((tmp_path / written).read_text())["bank"]
        return name, sorted(asked(lesson.question) for lesson in CritBank(config.parent / name))

    assert bank_after([1, 2, 3]) == ("bank", [1, 2, 3])
    assert bank_after([1, 4]) == ("bank-2", [1, 4])
    assert bank_after([1, 4], "--fresh") == ("bank-3", [1, 4])
    assert bank_after([1, 4], "--system-prompt", "Be brief.") == ("bank-4", [1, 4])
    assert bank_after([1, 4]) == ("bank-3", [1, 4])


def test_try_tunes_each_half_on_the_other_and_delivers_the_choice(cli, server, tmp_path, monkeypatch):
    def distracted(body):
        return "\\boxed{0}" if "<pitfall>" in str(body) else learner(body)

    seen, measure = [], folds_module.measure

    def watched(examiner, plan, calls):
        seen.append({item.question for item in [*plan.questions, *examiner.setup.bank]})
        return measure(examiner, plan, calls)

    monkeypatch.setattr(folds_module, "measure", watched)
    command = ("try", *labelled(tmp_path / "d.csv", range(1, 21)), "--url", server(distracted).url, "--json")
    assert [arm["accuracy"]["count"] for arm in json.loads(cli(*command)[1])["arms"]] == [0, 0]
    found = json.loads(cli(*command, "--tune-calls", "200")[1])
    assert [arm["accuracy"]["count"] for arm in found["arms"]] == [0, 20]
    folds, _ = split([Question(*pair) for pair in doubles(range(1, 21))])
    assert seen == [{item.question for fold in half for item in fold} for half in (folds[2:], folds[:2])]
    assert cli("ask", "What is the double of 40?", "--config", found["config"])[1] == "\\boxed{80}\n"


def test_try_asks_at_a_terminal_before_it_builds(cli, server, tmp_path, monkeypatch):
    live = server(learner)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: sys.exit(3))
    assert cli("try", *labelled(tmp_path / "d.csv", range(1, 9)), "--url", live.url, "--concurrency", "4")[0] == 3
    assert len(live.bodies) == 4


@pytest.mark.parametrize(("count", "folds", "learnt"), [(2, 2, 4), (599, 5, 1198), (600, 1, 600)])
def test_rows_that_ask_the_same_are_never_split(count, folds, learnt):
    questions = [Question(text, "1") for n in range(count) for text in (f"Is it {n}?", f"is it  {n}")]
    tested, train = split(questions)
    assert (len(tested), len(train)) == (folds, learnt)
    assert all(2 * len({item.question.split()[-1].strip("?") for item in fold}) == len(fold) for fold in tested)
    assert {item for fold in tested for item in fold} | set(train) == set(questions)
    assert folds > 1 or not set(tested[0]) & set(train)


@pytest.mark.parametrize(
    ("answers", "table"),
    [
        (["1,200", "-3.5", "$4", "So 2.\n#### 2"], {"name": "math"}),
        (["007", "010", "042"], {"name": "text"}),
        (["select a from b", "WITH c AS (SELECT 1) SELECT * FROM c"], {"name": "sql"}),
        (["Select the second tab."], {"name": "text"}),
        (["A", "(C)"], {"name": "choice"}),
        (["spam", "ham"] * 4, {"name": "choice", "options": ["ham", "spam"]}),
        ([{"a": 1}], {"name": "json"}),
        (['{"a": 1}'], {"name": "json"}),
        (["assert f(1) == 2"], {"name": "code"}),
        (["Paris", "Lima"], {"name": "text"}),
    ],
)
def test_the_task_is_told_from_the_answers(tmp_path, answers, table):
    (tmp_path / "d.json").write_text(json.dumps([{"question": "Q?", "answer": answer} for answer in answers]))
    assert guess_task(tmp_path / "d.json", None, None) == table


def test_queries_need_their_database(cli, tmp_path, dead_url):
    (tmp_path / "d.csv").write_text("question,sql\nWho?,SELECT a FROM b\n")
    assert "Give --database" in cli("try", "d.csv", "--url", dead_url)[2]


@pytest.mark.parametrize(
    ("served", "named", "found"),
    [
        ([["a"]], {}, ("a", None)),
        ([["a-360M", "b-1.7B"]], {}, ("b-1.7B", "a-360M")),
        ([["a"], ["b"]], {}, ("a", "b")),
        ([["a-1B", "b-7B"]], {"large": "a-1B"}, ("a-1B", None)),
        ([["a", "b", "c"], ["d"]], {"large": "b"}, ("b", "d")),
        ([["a", "b"]], {"small": "a"}, ("b", "a")),
        ([["a", "b", "c"]], {}, "Name yours with --model"),
        ([["a"], ["b", "c"]], {"large": "a"}, "Name one with --small-model"),
        ([["qwen"]], {"large": "qwem"}, "Did you mean 'qwen'"),
        ([[]], {}, "serves no model"),
    ],
)
def test_the_served_models_are_found(server, served, named, found):
    arguments = ([server("", names).url for names in served], [], named.get("large"), named.get("small"))
    if isinstance(found, str):
        with pytest.raises(InputError, match=found):
            find_models(*arguments)
    else:
        assert tuple(table and table.model for table in find_models(*arguments)) == found


def test_a_key_goes_only_to_its_own_server(server, monkeypatch, dead_url):
    monkeypatch.setenv("KEY", "secret")
    first, second = server("", ["a"]), server("", ["b"])
    find_models([first.url, second.url], ["KEY"], None, None)
    assert ["secret" in live.headers[0]["Authorization"] for live in (first, second)] == [True, False]
    with pytest.raises(StageError, match="could not be reached"):
        find_models([dead_url], [], None, None, max_retries=0)


def configure(folder, url, top='task = "math"'):
    tables = {"generator": "m-70B", "choices.small": "m-1B"}
    stages = (f'[models.{name}]\nmodel = "{model}"\nbase_url = "{url}"\n' for name, model in tables.items())
    (folder / "critgraph.toml").write_text(top + "\n" + "".join(stages))


def test_eval_is_a_gate_for_ci(cli, server, tmp_path):
    configure(tmp_path, server("\\boxed{2}").url)
    command = ("eval", *labelled(tmp_path / "d.csv", [1, 2]))
    status, out, _ = cli(*command, "--fail-under", "0.5")
    assert status == 0 and "50.0% (9 to 91)" in out and "within noise" in out
    status, out, err = cli(*command, "--fail-under", "51%", "--json")
    assert status == 1 and "auto got 1 of 2 right" in err and json.loads(out)["questions"] == 2
    assert "percentage with its sign" in cli(*command, "--fail-under", "80")[2]
    assert "Did you mean 'gsm8k'" in cli("eval", "gsm8")[2]


def test_eval_loads_an_agent_and_a_task_from_files(cli, server, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    configure(tmp_path, url := server("two").url, 'task = "users_app.py:Spelt"')
    (tmp_path / "users_app.py").write_text(
        "from langchain.agents import create_agent\nfrom critgraph import endpoint\nfrom critgraph.tasks import Task\n"
        f"def make(middleware):\n    return create_agent(endpoint('m', {url!r}), [], middleware=middleware)\n"
        "class Spelt(Task):\n    def grade(self, text, expected):\n"
        "        return text == 'two' and '#### 2' in expected\n"
    )
    command = ("eval", *labelled(tmp_path / "d.csv", [1, 2]), "--run-tools", "--json", "--agent")
    arms = json.loads(cli(*command, "users_app.py:make")[1])["arms"]
    assert [(arm["name"], arm["accuracy"]["count"]) for arm in arms] == [("agent", 1), ("agent+middleware", 1)]
    assert "Did you mean 'make'" in cli(*command, "users_app.py:mak")[2]


def test_sweep_writes_its_recommendation_as_a_config_that_runs(cli, server, tmp_path):
    def reply(body):
        last = body["messages"][-1]["content"]
        return "Overall judgment: Incorrect" if "<solution>" in last else f"\\boxed{{{2 * ('<critique>' in last)}}}"

    configure(tmp_path, server(reply).url)
    status, out, err = cli("sweep", *labelled(tmp_path / "d.csv", [1]), "--stage", "critic")
    assert status == 0, err
    assert "Varying the critic" in out and "Cheapest within 2 points of it: m-70B → small → m-70B" in out
    config = tmp_path / "critgraph-sweep" / "critgraph.toml"
    models = tomllib.loads(config.read_text())["models"]
    assert [models[stage]["model"] for stage in ("generator", "critic", "refiner")] == ["m-70B", "m-1B", "m-70B"]
    answer = json.loads(cli("ask", "What is the double of 1?", "--config", str(config), "--json")[1])
    assert [attempt["value"] for attempt in answer["attempts"]] == ["0", "2"]
