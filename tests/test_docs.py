"""The code in the README, the docs and the examples runs, and the wheel holds what it should."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path
from string import Template

import pytest
import typer

import critgraph
from critgraph import CritBank, Lesson, load_config
from critgraph.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "stores/README.md",
    ROOT / "examples/study/README.md",
]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# Any other command in the docs is run. These are only checked: for their options, and the extras and files they name.
NOT_RUN = {
    r"-m venv|pip install|pytest": "It installs or tests, as .ci/run and .ci/install do.",
    r"^langgraph dev": "test_deployment.py starts this server.",
    r"critgraph (demo|serve|train sft|train grpo)": "It downloads and runs real models.",
    r"--config|URL_OF_": "It needs the models of that config or run.",
    r"mbpp|codecontests|math-500|amc23|aime2\d|MATH_TRAIN|GSM8K/": "It needs that data set.",
    r"^python benchmarks/": "It measures, for minutes or on real models.",
    r"examples/study/": "test_study.py runs these on small inputs.",
}


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text(encoding="utf-8"))


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=page_name)


def page_name(page):
    return str(page.relative_to(ROOT))


def commands(page):
    """The words of each command in the shell blocks, with variables filled in and loops unrolled."""
    text = "\n".join(blocks(page, "sh")).replace("\\\n", "")
    text = re.sub(
        r"(?ms)^for (\w+) in (.*?); do\n(.*?)^done$",
        lambda loop: "".join(Template(loop[3]).safe_substitute({loop[1]: item}) for item in loop[2].split()),
        text,
    )
    text = Template(text).safe_substitute(dict(re.findall(r'(?m)^(\w+)="(.*)"$', text)))
    for line in re.split(r"\n|&&", text):
        words = shlex.split(line, comments=True)
        while words and re.match(r"\w+=", words[0]):
            del words[0]
        if words:
            yield words[: words.index(">")] if ">" in words else words


def is_run(words):
    return not any(re.search(pattern, " ".join(words)) for pattern in NOT_RUN)


def refund(order_number: int) -> str:
    """Refund an order."""
    return "Refunded."


@pytest.fixture
def url(server):
    return server(r"calculation_error: 2 + 2 = 4, so \boxed{4}").url


@pages_with("python")
def test_a_page_runs(page, url, tmp_path, monkeypatch):
    if "Code()" in "".join(blocks(page, "python")) and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.jsonl").write_text('{"question": "What is 2 + 3?", "answer": "5"}')
    model = critgraph.endpoint("m", url)
    names = {"models": critgraph.Models(model, trial=model), "large": model, "small": model, "tools": [refund]}
    for code in blocks(page, "python"):
        exec(re.sub(r"http://gpu-\w:\d+/v1", url, code), names)


@pages_with("toml")
def test_a_pages_configs_load(page, tmp_path):
    for text in blocks(page, "toml"):
        (tmp_path / "critgraph.toml").write_text(text)
        assert "generate" in load_config(tmp_path / "critgraph.toml").create_graph().nodes


@pages_with("sh")
def test_commands_name_options_extras_and_files_that_exist(page):
    for words in commands(page):
        line = " ".join(words)
        for path in re.findall(r"\b(?:benchmarks|examples|graphs|tests)/[\w/.-]+", line):
            assert (ROOT / path).exists(), line
        for extras in re.findall(r"\.\[(.*?)\]", line):
            assert set(extras.split(",")) <= PROJECT["optional-dependencies"].keys(), line
        if (at := next((at for at, word in enumerate(words, 1) if Path(word).name == "critgraph"), None)) is not None:
            command, arguments = typer.main.get_command(app), words[at:]
            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            command.make_context(line, arguments)


@pytest.fixture
def workplace(cli, url, tmp_path, monkeypatch):
    """Makes the config, questions and banks that a command names, and gives its arguments."""
    tables = [("generator", "m-70B"), ("trial", "m-1B"), ("choices.small", "m-1B"), ("choices.large", "m-70B")]
    models = "".join(f'[models.{stage}]\nmodel = "{name}"\nbase_url = "{url}"\n' for stage, name in tables)
    Path("critgraph.toml").write_text(f'task = "math"\nbank = "banks/math"\n{models}')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    gsm8k = tmp_path / "critgraph/benchmarks/openai/grade-school-math/grade_school_math/data"
    gsm8k.mkdir(parents=True)

    def questions(file):
        rows = [{"question": f"What is {n} + 2 in {file.name}?", "answer": f"Add. #### {n + 2}"} for n in (1, 2, 3)]
        lines = ["question,answer", *(",".join(row.values()) for row in rows)]
        file.write_text("\n".join(lines if file.suffix == ".csv" else map(json.dumps, rows)))

    def lessons(folder):
        sizes = {"llama": ["llama"], "qwen": ["1.5B", "3B", "72B"]}.get(folder.name, ["360M", "1.7B"])
        fields = {"mistake": "5", "critique": "Add.", "correction": "4", "modes": ["calculation_error"]}
        CritBank(folder).add_many(Lesson(question=f"2 + 2, {size}?", source_model=size, **fields) for size in sizes)

    def prepare(word):
        if word.startswith("banks/") and not Path(word).exists():
            lessons(Path(word))
        elif word.endswith((".csv", ".jsonl")):
            questions(Path(word))
        elif word == "ID":
            return next(iter(CritBank("banks/support"))).id
        return url if "://" in word else word

    questions(gsm8k / "train.jsonl")
    (gsm8k / "test.jsonl").write_text('{"question": "Two and two?", "answer": "#### 4"}')
    prepare("banks/math")
    return lambda words: list(map(prepare, words))


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_run, commands(page)))], ids=page_name)
def test_a_pages_commands_run(page, cli, workplace):
    for program, *words in filter(is_run, commands(page)):
        assert program == "critgraph", f"Run {program} here, or say in NOT_RUN why it cannot be."
        status, _, error = cli(*workplace(words))
        assert status == 0 or ("--fail-under" in words and "which is under" in error), f"{words}: {error}"


def test_the_readmes_test_command_is_the_one_that_ci_runs():
    [command] = [block for block in blocks(ROOT / "README.md", "sh") if "pytest" in block]
    assert command in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_no_block_escapes_these_tests_by_its_language(page):
    fences = re.findall(r"(?m)^[ \t]*```.*", page.read_text(encoding="utf-8"))
    assert set(fences) <= {"```", "```python", "```sh", "```toml", "```text", "```json"}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}, path


@pytest.fixture
def example(server, tmp_path, monkeypatch, capsys):
    """Runs an example against a scripted server, and returns what it prints."""

    def run(name, script, *files):
        config, url = tmp_path / "critgraph.toml", server(script).url
        config.write_text(re.sub(r"http://\S+/v1", url, (ROOT / "graphs/smollm2-laptop.toml").read_text()))
        monkeypatch.setattr(sys, "argv", ["", config, *files, tmp_path / "bank"])
        runpy.run_path(ROOT / "examples" / name)
        return capsys.readouterr().out

    return run


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"content": "", "tool_calls": [{"index": 0, "id": "1", "type": "function", "function": function}]}


def test_build_and_ask(example):
    printed = example(
        "build_and_ask.py", r"calculation_error: 2 + 2 = 4, so \boxed{4}", ROOT / "examples/questions.csv"
    )
    assert "4 lessons from 4 answers" in printed and "auto: 4 (agreed" in printed


def test_the_sql_agent(example):
    def script(body):
        last = body["messages"][-1]
        if not body.get("tools") or last["role"] == "tool":
            return "counted_refunds"
        taught = "<lesson>" in last["content"]
        return call("run_sql", query="SELECT MIN(total) FROM orders" + " WHERE status = 'paid'" * taught)

    printed = example("sql_agent.py", script)
    assert "10 lessons from 10 questions" in printed and printed.endswith("Fixed 1, broken 0.\n")


def test_checked_extraction(example):
    right = '{"vendor": "Moss Cafe", "amount": 47.2, "due": "2027-02-09"}'
    printed = example("checked_extraction.py", lambda body: right if len(body["messages"]) > 1 else "{}")
    assert "draft only: {'rejected': 6} in 6 calls" in printed and "with 1 saved fixes" in printed


def test_the_support_agent(example):
    def script(body):
        prompts.append(str(body["messages"]))
        said = body["messages"][-1]["content"]
        if not body.get("tools"):
            return "Delivery to Norway takes 12 working days."
        if "4411" in said:
            return call("refund", order_number=4411)
        return "Twelve." if "12 working" in prompts[-1] else "Two."

    prompts = []
    printed = example("support_agent.py", script)
    assert re.findall(r"(\w+)\.\nLessons used: (\d)", printed) == [
        ("Two", "0"),
        ("Twelve", "1"),
        ("Two", "0"),
        ("Twelve", "1"),
    ]
    assert "kari@" not in "".join(prompts[-4:]) and printed.count("is refunded") == 1


def test_the_wheel_has_one_package_and_does_the_main_job(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if "dist-info" not in name} == {"critgraph"}
        assert "critgraph/py.typed" in wheel.namelist()
        wheel.extractall(tmp_path)
    job, unpacked = [sys.executable, ROOT / "tests/main_job.py"], os.environ | {"PYTHONPATH": str(tmp_path)}
    assert str(tmp_path / "critgraph") in subprocess.check_output(job, cwd=tmp_path, env=unpacked, text=True)


def test_every_import_is_a_declared_dependency():
    """CI has every extra installed, which would hide one that is missing from a base install."""
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in PROJECT["dependencies"]}
    declared |= {"pydantic-core", "sympy"}  # Pinned by pydantic and math-verify.
    extras = {"training/": {"accelerate", "datasets", "peft", "torch", "transformers", "trl"}}
    extras |= {"datasets/files.py": {"pyarrow"}, "bank/embedders.py": {"sentence-transformers"}}
    owners = packages_distributions()
    for file in ROOT.glob("critgraph/**/*.py"):
        allowed = declared.union(*(names for place, names in extras.items() if place in file.as_posix()))
        imported = set(
            re.findall(r"(?m)^\s*(?:import|from(?= [\w.]+ import )) (\w+)", file.read_text(encoding="utf-8"))
        )
        for name in imported & owners.keys() - {"critgraph"}:
            assert allowed & {owner.lower().replace("_", "-") for owner in owners[name]}, f"{file} imports {name}"


def test_every_public_name_loads():
    assert [getattr(critgraph, name).__name__ for name in critgraph.__all__] == critgraph.__all__
