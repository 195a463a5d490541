import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from critgraph.tasks.math import Math
from critgraph.tasks.maths import verifier

MATH = Math()
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")

SCRIPT = r"""
import sys
from critgraph.tasks.math import Math
from critgraph.tasks.maths.verifier import verify

print(Math().grade("#### 4", "4.0"), verify._process)
print(Math().grade(r"\boxed{\sqrt{16}}", "4"), "sympy" in sys.modules)
print(verify._process.pid)
"""


def test_threads_get_their_own_verdicts():
    def grade(n):
        return MATH.grade(rf"\boxed{{\sqrt{{{n * n + n % 2}}}}}", str(n))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(grade, range(2, 22))) == [True, False] * 10


@posix_only
def test_a_runaway_comparison_is_ungraded_and_the_next_one_works(monkeypatch):
    # Far less time than the worker takes to start, which must not count.
    monkeypatch.setattr(verifier, "CPU_SECONDS", 0.3)
    assert MATH.grade(r"\boxed{9^{9^{9^{9}}}}", "5") is None
    assert MATH.grade(r"\boxed{\sqrt{25}}", "5") is True


def test_model_text_is_not_run(tmp_path):
    trace = tmp_path / "trace"
    assert MATH.grade(rf"\boxed{{open('{trace}', 'w') + 1}}", "x + 1") is not True
    assert not trace.exists()


def test_a_worker_that_cannot_start_is_reported(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert verifier.Verifier()("x", "y") is None
    assert "Could not compare answers with math-verify" in caplog.text


@posix_only
def test_an_unguarded_script_works_and_leaves_no_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    plain, symbolic, pid = run.stdout.splitlines()
    assert (plain, symbolic, run.stderr) == ("True None", "True False", "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)
