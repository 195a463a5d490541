"""The script that runs math-verify: one JSON request a line in, one verdict a line out.

It ends when its input closes. The kernel ends it when a comparison uses up its processor time.
"""

import contextlib
import json
import signal
import sys
from typing import Any

_MEMORY_BYTES = 2**30


def _parse(latex: str) -> Any:
    """Parse the whole of `latex`. math-verify's own `parse` settles for any part that it can read."""
    from math_verify.parser import parse_latex_cached

    return parse_latex_cached(latex)


def _is_number(expression: Any) -> bool:
    import sympy

    return isinstance(expression, sympy.Expr) and bool(expression.is_number)


def _far_apart(first: Any, second: Any) -> bool:
    """Compare numbers by their ratio. math-verify's tolerance is absolute, so all tiny numbers pass."""
    import sympy

    if type(first) is type(second) and isinstance(first, sympy.Tuple | sympy.Interval):
        return any(map(_far_apart, first.args, second.args))
    if not all(_is_number(side) and not side.has(sympy.UnevaluatedExpr) for side in (first, second)):
        return False
    a, b = first.evalf(50), second.evalf(50)
    return bool(a.is_finite and b.is_finite and a != 0 != b and abs((a / b - 1).evalf()) > 1e-12)


def _equal(gold: Any, answer: Any) -> bool:
    import math_verify
    import sympy

    if _is_number(gold) and isinstance(answer, sympy.Eq | sympy.And):
        # math-verify reads only the right side, and so takes `2 + 2 = 5` for 5.
        sides = [side for equation in answer.atoms(sympy.Eq) for side in equation.args]
        if not all(_equal(gold, side) for side in sides if _is_number(side)):
            return False
    if _far_apart(gold, answer):
        return False
    return bool(
        math_verify.verify(
            gold,
            answer,
            float_rounding=15,
            allow_set_relation_comp=True,
            timeout_seconds=None,
            raise_on_error=True,
        )
    )


def _verdict(gold: str, answer: str) -> bool | None:
    try:
        return _equal(_parse(gold), _parse(answer))
    except Exception:
        return None


def _limit_memory() -> None:
    if sys.platform != "win32":
        import resource

        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))


def _limit_time(seconds: float) -> None:
    # The signal's default action ends the process even inside one long multiplication.
    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _serve() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    try:
        _equal(_parse(r"\frac{x}{2} + \sqrt{4}"), _parse("(x + 4) / 2"))
    except Exception as error:
        print(repr(error), file=replies, flush=True)
        return
    _limit_memory()
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        gold, answer, seconds = json.loads(line)
        _limit_time(seconds)
        print(json.dumps(_verdict(gold, answer)), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
