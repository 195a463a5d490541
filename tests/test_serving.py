"""Planning and supervising servers. The GPUs here are described, not real."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from critgraph import load_config
from critgraph.errors import ServeError
from critgraph.models.config import ModelConfig
from critgraph.models.launch import Gpu, Launch, find_gpus, plan
from critgraph.models.serving import free_ports, serving

GRAPHS = Path(__file__).parent.parent / "graphs"
CARDS = [Gpu(str(number), 80, 79) for number in range(5)]
# Serves /health from a child of its own, as vLLM keeps its engine in one.
STAND_IN = """
import os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
class Healthy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers()
os.wait() if os.fork() else HTTPServer(("127.0.0.1", int(sys.argv[1])), Healthy).serve_forever()
"""


def table(model, port, host="localhost", **serve):
    return ModelConfig(model=model, base_url=f"http://{host}:{port}/v1", serve=serve or None)


def option(launch, name):
    return launch.command[launch.command.index(name) + 1]


def stand_in(port):
    return Launch("stand-in", "127.0.0.1", port, [sys.executable, "-c", STAND_IN, str(port)], {})


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def closes(port):
    return any(not listening(port) or time.sleep(0.05) for _ in range(400))


def test_one_server_per_loopback_url():
    tables = [table("a/1B", 1), table("a/1B", 1, "127.0.0.1"), table("b", 2, "gpu-b"), table("c", 3, "0.0.0.0")]
    [launch] = plan(tables, gpus=[])
    assert (option(launch, "--host"), option(launch, "--port"), option(launch, "--device")) == ("127.0.0.1", "1", "cpu")
    with pytest.raises(ServeError, match="port of its own"):
        plan([table("a", 1), table("b", 1)], gpus=[])


def test_models_on_one_card_share_it_by_size():
    launches = plan(
        [table("Qwen/Qwen2.5-1.5B-Instruct", 1), table("Qwen/Qwen2.5-14B", 2), table("x", 3, gpus=[1, 2])], CARDS
    )
    assert [option(launch, "--gpu-memory-utilization") for launch in launches] == ["0.130", "0.779", "0.909"]
    assert [launch.env["CUDA_VISIBLE_DEVICES"] for launch in launches] == ["0", "0", "1,2"]
    assert option(launches[2], "--tensor-parallel-size") == "2"


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([table("a-32B", 1), table("b-14B", 2)], "too little"),
        ([table("a", 1, gpu_memory=0.6), table("b", 2, gpu_memory=0.6)], "too little"),
        ([table("a-7B", 1), table("nameless", 2)], "serve.billions"),
        ([table("a", 1, gpus=[5])], "there are 5"),
    ],
)
def test_an_impossible_plan_is_refused(tables, message):
    with pytest.raises(ServeError, match=message):
        plan(tables, CARDS)


def test_only_visible_gpus_are_used(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho '0, GPU-aa, 81920, 1024'\necho '1, GPU-bb, 40960, 40960'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for visible, found in [("1", [Gpu("1", 40, 40)]), ("GPU-aa", [Gpu("0", 80, 1)]), ("", [])]:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert find_gpus() == found


@pytest.mark.parametrize(("name", "servers"), [("qwen2.5-32b", 4), ("qwen2.5-72b", 4), ("smollm2-laptop", 2)])
def test_the_ready_configs_compile_and_fit(name, servers):
    config = load_config(GRAPHS / f"{name}.toml")
    assert "generate" in config.create_graph(bank=None).nodes
    assert len(plan([each for _, each in config.models.tables()], CARDS)) == servers


def test_servers_stop_with_the_block_and_when_a_later_one_fails(tmp_path):
    first, second = free_ports(2)
    with serving([stand_in(first)], tmp_path):
        assert listening(first)
        with pytest.raises(ServeError, match="Cannot listen"), serving([stand_in(first)], tmp_path):
            pass
        assert listening(first)
    assert closes(first)
    broken = Launch("broken", "127.0.0.1", second, [sys.executable, "-c", "exit('no such model')"], {})
    with (
        pytest.raises(ServeError, match=r"(?s)broken stopped.*no such model"),
        serving([stand_in(first), broken], tmp_path),
    ):
        pass
    assert closes(first)


def test_servers_stop_when_their_parent_is_killed(tmp_path):
    [port] = free_ports(1)
    script = f"""
import pathlib, time
from test_serving import serving, stand_in
with serving([stand_in({port})], pathlib.Path({str(tmp_path)!r})):
    print("up", flush=True)
    time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parent, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"up\n" and listening(port)
        parent.kill()
    assert closes(port)
