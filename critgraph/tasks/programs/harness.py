"""The program that runs assertion tests. It is given to a runner as source, and never imported.

Its input is a secret, then the solution and the tests as JSON. It prints the secret if every test ran to its end.
"""

import ast
import json
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any

SEEN = "_critgraph_seen"


class Watch(ast.NodeTransformer):
    """Makes `assert a == b` keep `a` for the report, and fail if it equals anything at all."""

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        test = node.test
        if isinstance(test, ast.Compare) and [type(op) for op in test.ops] == [ast.Eq]:
            test.left = ast.NamedExpr(ast.Name(SEEN, ast.Store()), test.left)
            honest = ast.parse(f"({SEEN} == {os.urandom(8).hex()!r}) is not True", mode="eval").body
            for part in ast.walk(honest):
                ast.copy_location(part, node)
            node.test = ast.BoolOp(ast.And(), [test, honest])
            node.msg = node.msg or ast.JoinedStr(
                [ast.Constant("the left side is "), ast.FormattedValue(ast.Name(SEEN, ast.Load()), ord("r"))]
            )
        return node


def compiled(source: str, name: str) -> types.CodeType:
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    tree = ast.parse(source, name)
    return compile(tree if name == "solution" else ast.fix_missing_locations(Watch().visit(tree)), name, "exec")


def refuse_tracing(event: str, _: object) -> None:
    if event == "sys.settrace":
        raise RuntimeError("A solution may not trace its tests.")


def prove(execute: Callable[..., Any] = exec, leave: Callable[[int], Any] = os._exit) -> bytes:
    """Returns only if all tests pass."""
    job = json.loads(sys.stdin.buffer.read())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    module = sys.modules["solution"] = types.ModuleType("solution")
    sys.addaudithook(refuse_tracing)
    try:
        for code in (
            compiled(job["solution"], "solution"),
            *(compiled(test, f"test {number}") for number, test in enumerate(job["tests"], 1)),
        ):
            execute(code, module.__dict__)
    except BaseException as error:
        try:
            report = traceback.TracebackException.from_exception(error)
            report.stack[:] = [frame for frame in report.stack if frame.filename.startswith(("solution", "test "))][-4:]
            print(*report.format(chain=False), sep="", file=sys.__stderr__, flush=True)
        finally:
            leave(1)
    return b"\n"


# While the solution runs, the secret is only on the interpreter's stack: no variable, frame or file holds it.
os.write(1, os.read(0, 32) + prove())
os._exit(0)
