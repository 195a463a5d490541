"""Cancelling and Ctrl-C end the work at once, and leave no process behind."""

import asyncio
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest
from agents import asks
from test_faults import hosts

from critgraph import endpoint
from critgraph.tasks import Code
from critgraph.testing import ScriptedModel

psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")

SLEEPER = "```python\nimport time\ntime.sleep(600)\n```"
SCRIPT = r"""
import signal, sys, threading
from critgraph import endpoint, evaluate, judge
from critgraph.tasks import Code, Json, Math
from critgraph.testing import ScriptedModel

signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background inherits one that ignores it.
assert Math().grade(r"\boxed{\sqrt{16}}", "4") and Json({"pattern": "a"}).check("", '"b"')
settings = {"models": ScriptedModel(sys.argv[2]), "task": Code(seconds=600), "arms": ["zero-shot"], "progress": False}
threading.Thread(target=evaluate, args=[[("Wait.", "assert wait()")]], kwargs=settings, daemon=True).start()
judge(endpoint("m", sys.argv[1]), "Why?", "Because.")
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def sandboxed(parent):
    """The processes under `parent` that belong to a sandbox, once its program has started."""
    try:
        commands = {child: child.cmdline() for child in parent.children(recursive=True)}
    except psutil.NoSuchProcess:
        return []
    running = any(command[-1:] == ["/program.py"] for command in commands.values())
    return [child for child, command in commands.items() if running and "/program.py" in command]


def ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@hosts
def test_cancelling_ends_a_program_in_the_sandbox(host):
    graph = host(ScriptedModel(SLEEPER), {}, task=Code(["assert wait()"], seconds=600))

    async def cancel():
        job = asyncio.create_task(graph.ainvoke(asks()))
        processes = await asyncio.to_thread(until, lambda: sandboxed(psutil.Process()))
        job.cancel()
        with pytest.raises(asyncio.CancelledError):
            await job
        await asyncio.to_thread(until, lambda: all(map(ended, processes)))

    asyncio.run(cancel())


@hosts
def test_cancelling_a_call_makes_no_further_one(host, server):
    fake, arrived, refiner = server(""), threading.Event(), ScriptedModel("Again")
    fake.script = lambda body: arrived.set() or fake.hang()
    graph = host(ScriptedModel("ok"), {"critic": endpoint("m", fake.url), "refiner": refiner}, check=lambda *_: False)

    async def cancel():
        job = asyncio.create_task(graph.ainvoke(asks()))
        assert await asyncio.to_thread(arrived.wait, 60)
        job.cancel()
        with pytest.raises(asyncio.CancelledError):
            await job

    asyncio.run(cancel())
    assert (len(fake.bodies), refiner.prompts) == (1, [])


def test_ctrl_c_waits_for_no_server_and_ends_every_worker(server):
    fake = server("")
    fake.script = fake.hang
    with subprocess.Popen([sys.executable, "-c", SCRIPT, fake.url, SLEEPER], stderr=subprocess.DEVNULL) as process:
        try:
            parent = psutil.Process(process.pid)
            until(lambda: fake.bodies and sandboxed(parent))
            children = parent.children(recursive=True)
            assert {"worker.py", "validation.py"} < {child.cmdline()[-1].rpartition("/")[2] for child in children}
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
    until(lambda: all(map(ended, children)))
