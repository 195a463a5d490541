"""Turning bad input into a message that names the cause."""

import difflib
import math
from collections.abc import Iterable
from inspect import signature
from types import UnionType
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import BaseModel, ValidationError, model_validator

from critgraph.errors import InputError

MAX_CHARACTERS = 200_000
"""The limit on a question, and on each text of a lesson."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one if any is near."""
    known = list(known)
    folded = {option.casefold(): option for option in known}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    advice = f"Did you mean {folded[near[0]]!r}?" if near else f"Choose from: {', '.join(known)}."
    return InputError(f"Unknown {kind} {name!r}. {advice}")


def at_least(minimum: int, **numbers: int) -> None:
    """Refuse any of the named values that is not a whole number of at least `minimum`."""
    for name, number in numbers.items():
        if not isinstance(number, int) or number < minimum:
            raise InputError(f"{name} must be a whole number of at least {minimum}, not {number!r}.")


def positive(**numbers: float) -> None:
    """Refuse any of the named values that is not a finite number above 0."""
    for name, number in numbers.items():
        if not (isinstance(number, int | float) and 0 < number < math.inf):
            raise InputError(f"{name} must be a positive number, not {number!r}.")


def of_type(kind: type | UnionType, example: str, **values: object) -> None:
    """Refuse any of the named values that is not a `kind`, of which `example` tells the user."""
    for name, value in values.items():
        if not isinstance(value, kind):
            raise InputError(f"{name} must be {example}, not {value!r:.60}.")


def not_too_long(**texts: str | None) -> None:
    """Refuse any of the named texts that is over the limit."""
    for name, text in texts.items():
        if text and len(text) > MAX_CHARACTERS:
            raise InputError(f"The {name} has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}.")


def checked_scope(scope: object) -> str | None:
    """A scope, refused if blank: a missing tenant must never pass for "shared"."""
    if scope is None or (isinstance(scope, str) and scope and scope == scope.strip()):
        return scope
    raise InputError(f"scope must be a name with no space around it, or None for shared lessons, not {scope!r}.")


def scope_name(tenant: object) -> str | None:
    """The scope for an application's id of a tenant, which may be a number or a UUID."""
    return checked_scope(str(tenant) if type(tenant) in (int, UUID) else tenant)


def shown_url(url: str) -> str:
    """A URL without the password or query that it may carry."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class Checked(BaseModel, frozen=True, hide_input_in_errors=True):
    """A record that refuses unknown keys."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return values

    @classmethod
    def parse(cls, values: object, where: str) -> Self:
        """Validate `values`, raising an `InputError` that begins with `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            causes = (
                (".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")) for item in error.errors()
            )
            listed = "; ".join(f"{place}: {cause}" if place else cause for place, cause in causes)
            raise InputError(f"{where}: {listed}") from None


def takes(count: int, function: object, must_be: str) -> None:
    """Refuse anything but `None` or a function that can be called with so many arguments."""
    try:
        if function is not None:
            signature(function).bind(*range(count))  # type: ignore[arg-type]
    except TypeError:
        raise InputError(must_be) from None
    except ValueError:  # A built-in function may not tell its signature.
        pass
