"""Reading rows from JSON Lines, JSON, CSV and TSV files, gzipped or not, and writing CSV."""

import csv
import gzip
import io
import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from critgraph.errors import InputError

Row = tuple[str, dict[str, Any]]
"""Where a row stands, for messages, and its values by column name."""

_KINDS = {".jsonl", ".ndjson", ".json", ".csv", ".tsv"}
_HOW_TO_SAVE = 'Save it in UTF-8 as .jsonl, .json, .csv or .tsv (gzipped or not). In Excel, choose "CSV UTF-8".'
_GZIP = b"\x1f\x8b"
_MOST_TITLE_ROWS = 100
_FORMULA = re.compile(r"['\s]*[-=+@\t\r\uff0d\uff1d\uff0b\uff20]")


def column_name(header: str) -> str:
    """A header as it is matched: in lower case, with underscores for spaces."""
    return re.sub(r"[\s_-]+", "_", header.strip().lower())


class _Number(str):
    """A number in a JSON file, as it was typed."""


def with_numbers(cell: Any) -> Any:
    """A list or an object from a JSON file, with its numbers as numbers again."""

    def restored(part: Any) -> Any:
        return json.loads(part) if isinstance(part, _Number) else with_numbers(part)

    if isinstance(cell, dict):
        return {key: restored(part) for key, part in cell.items()}
    return list(map(restored, cell)) if isinstance(cell, list) else cell


def read_rows(path: Path, required: Sequence[Collection[str]]) -> list[Row]:
    """Read a file whose columns include one name from each group in `required`.

    A folder stands for the .json files in it, as MATH is published. Numbers stay text, as they were typed.
    """
    path = path.expanduser()
    if path.is_dir():
        if not (files := sorted(file for file in path.rglob("*.[jJ][sS][oO][nN]") if file.is_file())):
            raise InputError(f"{path} is a folder with no .json file in it. Name the file to read.")
        return [row for file in files for row in read_rows(file, required)]
    kind = _kind(path)
    if kind not in _KINDS and path.exists():
        raise InputError(f"{path}: this format is not read. {_HOW_TO_SAVE}")
    text = _text(path)
    if is_delimited(path):
        return list(_delimited(path, text, required))
    return [(where, by_column(item, where)) for where, item in _json_items(path, text, kind)]


def is_delimited(path: Path) -> bool:
    return _kind(path) in {".csv", ".tsv"}


def by_column(item: object, where: str) -> dict[str, Any]:
    """A JSON object with its keys as column names. NaN, which is pandas' blank, becomes `None`."""
    if not isinstance(item, Mapping):
        raise InputError(f"{where}: expected an object with named fields, found {item!r:.40}.")
    values = (None if isinstance(value, float) and math.isnan(value) else value for value in item.values())
    return dict(zip(_distinct([column_name(str(key)) for key in item], where), values, strict=True))


def csv_line(cells: Iterable[str]) -> str:
    """One row. A cell that a spreadsheet would take for a formula gets an apostrophe, which `unguarded` takes off."""
    line = io.StringIO()
    guarded = (f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells)
    csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(guarded)
    return line.getvalue()


def unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
        text = (gzip.decompress(data) if data.startswith(_GZIP) else data).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not text in UTF-8. {_HOW_TO_SAVE}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if "\0" in text[:100]:  # As in UTF-16 without its mark.
        raise InputError(f"{path} is not text in UTF-8. {_HOW_TO_SAVE}")
    return text


def _json_items(path: Path, text: str, kind: str) -> Iterator[tuple[str, object]]:
    def parse(source: str, where: str, first_line: int) -> Any:
        def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            _distinct([key for key, _ in pairs], where)
            return dict(pairs)

        try:
            return json.loads(source, parse_int=_Number, parse_float=_Number, object_pairs_hook=fields)
        except RecursionError:
            raise InputError(f"{where}: the JSON is nested too deeply.") from None
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). "
                "A .json file holds one list of objects, and a .jsonl file one object a line."
            ) from None

    if kind == ".json":
        items = parse(text, str(path), 1)
        for number, item in enumerate(items if isinstance(items, list) else [items], 1):
            yield f"{path}, item {number}", item
    else:
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if line.strip():
                yield (where := f"{path}, line {number}"), parse(line.rstrip("\n"), where, number)


def _delimited(path: Path, text: str, required: Sequence[Collection[str]]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    # Where rows end in a bare line feed, as an export's do, a carriage return belongs to its cell.
    lines = list(io.StringIO(text, newline=None if re.match(r"[^\r\n]*\r", text) else ""))
    number, first_line, delimiter, names = _header(path, lines, required)
    _distinct([name for name in names if name], f"{path}, row {number}")
    width = max(at for at, name in enumerate(names, 1) if name)
    # A stray delimiter pushes a row's last cell out. If that one must be filled, a blank cannot be it.
    widest = math.inf if any(set(group) & set(names) == {names[width - 1]} for group in required) else len(names)
    try:
        for cells in csv.reader(lines[first_line:], delimiter=delimiter, skipinitialspace=True, strict=True):
            number += 1
            if not "".join(cells).strip():
                continue
            where = f"{path}, row {number}"
            if len(cells) < width:
                raise InputError(
                    f"{where} has only {len(cells)} of {width} cells. Keep the {delimiter!r} before each blank cell, "
                    "and put quotes around text of several lines."
                )
            if len(cells) > widest or "".join(cells[width:]).strip():
                raise InputError(
                    f"{where} has {len(cells)} cells under {width} headers. "
                    f"Put quotes around text that contains {delimiter!r}, and give every column a header."
                )
            if width > 1 and all(column_name(cells[at]) == names[at] for at in range(width)):
                raise InputError(f"{where} repeats the header. Remove it.")
            yield where, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a quote is unclosed or misplaced ({error}). "
            'Put a cell that starts with a quote between quotes, and write each one inside it as "".'
        ) from None


def _header(path: Path, lines: list[str], required: Sequence[Collection[str]]) -> tuple[int, int, str, list[str]]:
    """The first row that names the columns: its number, how many lines end with it, its delimiter and the names."""
    readers = {mark: csv.reader(lines, delimiter=mark, skipinitialspace=True) for mark in ",;\t"}
    titles = 0
    for number in range(1, len(lines) + 1):
        rows = {mark: [column_name(cell) for cell in next(reader, [])] for mark, reader in readers.items()}
        for mark, names in rows.items():
            if any(names) and all(set(group) & set(names) for group in required):
                return number, readers[mark].line_num, mark, names
        titles += all(map(any, rows.values()))
        if titles > _MOST_TITLE_ROWS:
            break
    wanted = ", ".join(" or ".join(group) for group in required)
    start = next(filter(None, map(str.strip, lines)), "")
    raise InputError(f"{path}: no header row names the columns {wanted}. The file starts with {start[:200]!r}.")


def _distinct(names: list[str], where: str) -> list[str]:
    if len(set(names)) < len(names):
        raise InputError(f"{where}: two columns are called {Counter(names).most_common(1)[0][0]!r}.")
    return names
