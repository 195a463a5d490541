import json
import subprocess
import sys

import openai
import pytest
from embedder import Words

from critgraph import CritBank
from critgraph.bank.embedders import EmbedderConfig
from critgraph.bank.embedding import MiniLM
from critgraph.errors import BankError, InputError
from critgraph.models.embeddings import ServedEmbeddings


def vectors(body):
    """An embedding server's reply, with its rows out of order."""
    rows = [{"index": at, "embedding": Words().embed_query(text)} for at, text in enumerate(body["input"])]
    return json.dumps({"data": rows[::-1]}).encode()


@pytest.mark.parametrize(
    ("text", "model", "url"),
    [
        ("org/model", "org/model", None),
        ("org/model@http://localhost:8001/v1", "org/model", "http://localhost:8001/v1"),
        ("@cf/model@2@https://me:secret@localhost", "@cf/model@2", "https://me:secret@localhost"),
    ],
)
def test_the_command_lines_form(text, model, url):
    assert EmbedderConfig.from_option(text) == EmbedderConfig(model=model, base_url=url)


@pytest.mark.parametrize("text", ["", "http://localhost:8001", "@http://localhost:8001", "model@localhost:8001"])
def test_half_a_name_is_refused(text):
    with pytest.raises(InputError):
        EmbedderConfig.from_option(text).create()


@pytest.mark.parametrize("table", [{"url": "x"}, {"api_key_env": "KEY"}, {"min_similarity": 35}])
def test_a_bad_table_is_refused(table):
    with pytest.raises(InputError, match=next(iter(table))):
        EmbedderConfig.parse({"model": "m", **table}, "[embedder]")


def test_the_default_can_be_named():
    assert isinstance(EmbedderConfig(model=MiniLM.model).create(), MiniLM)


def test_a_server_is_sent_text_in_batches(server):
    served, texts = server(vectors), [f"text {number}" for number in range(40)]
    embedder = EmbedderConfig.from_option(f"small@{served.url}").create()
    assert embedder.embed_documents(texts) == Words().embed_documents(texts)
    assert [(body["model"], body["input"]) for body in served.bodies] == [("small", texts[:32]), ("small", texts[32:])]


def test_a_bank_searches_through_a_server_and_says_when_it_fails(server, tmp_path):
    served = server(vectors)
    bank = CritBank(tmp_path, embedder=EmbedderConfig(model="small", base_url=served.url).create())
    lesson = bank.add("Where is my parcel?", "m", "c")
    assert bank.search("where is the parcel") == [lesson] and bank.stats()["embedder"] == "small"
    served.script = (404, "no such model")
    with pytest.raises(BankError, match="no such model"):
        bank.search("something new")


@pytest.mark.parametrize(("variable", "sent"), [(None, "EMPTY"), ("OWN_KEY", "own")])
def test_what_is_meant_for_openai_goes_to_no_other_server(server, monkeypatch, variable, sent):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret\nAuthorization: Bearer secret")
    monkeypatch.setenv("OWN_KEY", "own")
    served = server(vectors)
    EmbedderConfig(model="small", base_url=served.url, api_key_env=variable).create().embed_query("text")
    assert served.headers[0]["Authorization"] == f"Bearer {sent}" and "secret" not in str(served.headers[0])


def test_a_silent_server_times_out(server):
    served = server(None)
    served.script = served.hang
    with pytest.raises(openai.APITimeoutError):
        ServedEmbeddings("small", served.url, timeout=0.05).embed_query("text")


def test_a_local_model_is_read_from_its_folder(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import BoW

    library.SentenceTransformer(modules=[BoW(["parcel", "refund"])]).save(str(tmp_path), create_model_card=False)
    embedder = EmbedderConfig(model=str(tmp_path)).create()
    assert embedder.embed_documents(["my parcel", "a refund"]) == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="could not be loaded"):
        EmbedderConfig(model=str(tmp_path / "missing")).create()


def test_a_local_model_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match="local extra"):
        EmbedderConfig(model="org/model").create()


def test_reading_a_config_loads_no_model_library():
    heavy = {"torch", "openai", "onnxruntime", "chromadb"}
    script = f"import sys, critgraph.bank.embedders; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
