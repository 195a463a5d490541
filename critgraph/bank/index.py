"""A folder's Chroma index, kept in step with its record.

Chroma's files survive neither a second writer nor every crash. So only the holder of a file lock
opens them, and every other process builds its index in memory. A seal lists the files' sizes after each
write, and is absent during one: an index that does not match its seal is thrown away.
"""

import shutil
import sqlite3
import struct
import threading
import uuid
import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from critgraph.bank import chroma
from critgraph.bank.catalogue import Card, Catalogue
from critgraph.bank.store import Vector, VectorsOf, batches

_SEAL = "seal"
_FLUSH_AFTER = 100
_opening = threading.Lock()  # Chroma's clients share one unguarded registry.


class Index:
    """The active lessons' vectors. It holds no text of theirs, and opens on first use."""

    def __init__(
        self,
        folder: Path,
        uid: Callable[[], str],
        catalogue: Callable[[], Catalogue],
        vectors: VectorsOf,
    ) -> None:
        self._folder, self._uid, self._catalogue, self._vectors = folder, uid, catalogue, vectors
        self._lock = threading.RLock()
        self._held = ExitStack()
        self._connected = ExitStack()
        weakref.finalize(self, _release, self._connected, self._held)
        self._collection: Any = None
        self._files: Path | None = None
        self._rows: dict[tuple[str, str], list[str]] = {}
        """The collection's rows, by their lesson's id and stamp."""
        self._matches: Catalogue | None = None

    def nearest(self, vector: Vector, count: int, scope: str | None) -> dict[str, float]:
        """Search, rebuilding a damaged index: first on disk, and in memory if that fails too."""
        with self._lock:
            for _ in range(2):
                try:
                    if self._collection is None and not self._open_on_disk():
                        break
                    return chroma.query(self._collection, self._update(), self._vectors, _rows, vector, count, scope)
                except Exception:
                    self._discard()
            self._collection = memory_collection(self._held)
            return chroma.query(self._collection, self._update(), self._vectors, _rows, vector, count, scope)

    def update_on_disk(self) -> None:
        """Bring the files up to date, if they are this process's to write."""
        with self._lock:
            try:
                if self._files or (self._collection is None and self._open_on_disk()):
                    self._update()
            except Exception:
                self._discard()
                raise

    def close(self) -> None:
        with self._lock:
            self._collection, self._files, self._rows, self._matches = None, None, {}, None
            _release(self._connected, self._held)

    @property
    def on_disk(self) -> bool:
        return self._files is not None

    def _open_on_disk(self) -> bool:
        lock = FileLock(self._folder / "lock", thread_local=False)
        try:
            self._folder.mkdir(exist_ok=True)
            lock.acquire(blocking=False)
        except OSError:  # Another process has the index, or the folder is read-only.
            return False
        self._held.callback(lock.release)
        # A rebuilt index gets a new path, because Chroma remembers what it read from the old one.
        found = [path for path in self._folder.iterdir() if path.is_dir()]
        uid = self._uid()
        sound = [path for path in found if path.name.startswith(uid) and _is_sealed(path)][:1]
        for path in set(found) - set(sound):
            shutil.rmtree(path)
        self._files = sound[0] if sound else self._folder / f"{uid}-{uuid.uuid4().hex[:8]}"
        self._files.mkdir(exist_ok=True)
        self._mark(writing=True)
        self._connect(self._files)
        for row in (row for page in chroma.pages(self._collection, []) for row in page["ids"]):
            id_, _, rest = row.partition(".")
            self._rows.setdefault((id_, rest.partition(".")[0]), []).append(row)
        return True

    def _connect(self, files: Path) -> None:
        import chromadb

        with _opening:
            client: Any = chromadb.PersistentClient(files, chroma.client_settings())
        self._connected.callback(client.close)
        self._collection = chroma.open_collection(client, "lessons", sync_threshold=_FLUSH_AFTER)

    def _update(self) -> Catalogue:
        """An id and a stamp fix a lesson's vectors and scope, so the difference between two sets is all the work."""
        catalogue = self._catalogue()
        if catalogue is not self._matches:
            self._mark(writing=True)
            wanted = {(id_, card.stamp) for id_, card in catalogue.active.items()}
            if gone := self._rows.keys() - wanted:
                self._erase([row for lesson in gone for row in self._rows.pop(lesson)])
            new = sorted(id_ for id_, _ in wanted - self._rows.keys())
            twins = chroma.Twins(self._collection, len(new))
            was_empty = not self._rows
            for ids in batches(new):
                self._add({id_: catalogue.active[id_] for id_ in ids}, twins)
            if self._files and was_empty:
                _blank_unused(self._files)
            self._mark(writing=False)
            self._matches = catalogue
        return catalogue

    def _add(self, cards: dict[str, Card], twins: chroma.Twins) -> None:
        vectors: dict[str, Vector] = {}
        audiences: list[dict[str, str]] = []
        for id_, keys in self._vectors(cards).items():
            # If the lesson has just changed, its new stamp puts this right at the next update.
            rows = dict(zip(_rows(cards[id_]), keys, strict=False))
            self._rows[id_, cards[id_].stamp] = list(rows)
            vectors.update(rows)
            audiences += [{"audience": chroma.audience(cards[id_])}] * len(rows)
        if vectors:
            self._collection.upsert(list(vectors), twins.apart(vectors), audiences)

    def _erase(self, gone: list[str]) -> None:
        """A vector gives away much of its question, and Chroma keeps a deleted one in its graph and its log."""
        for ids in batches(gone):
            if self._files:
                size = len(self._collection.get(ids[0], include=["embeddings"])["embeddings"][0])
                self._collection.update(ids, [chroma.noise(id_, size) for id_ in ids])
            self._collection.delete(ids)
        if self._files:
            # Chroma writes its graph and empties its log only after so many changes, real or not.
            self._collection.delete([f"absent-{number}" for number in range(_FLUSH_AFTER)])
            self._connected.close()
            with closing(sqlite3.connect(self._files / "chroma.sqlite3")) as db:
                db.execute("VACUUM")
            self._connect(self._files)

    def _mark(self, *, writing: bool) -> None:
        if self._files and writing:
            (self._files / _SEAL).unlink(missing_ok=True)
        elif self._files:
            (self._files / _SEAL).write_bytes(_sizes(self._files))

    def _discard(self) -> None:
        """The files go at once, since on a full disk the record needs their room."""
        with suppress(OSError):
            self._mark(writing=True)
        self._connected.close()
        if self._files:
            shutil.rmtree(self._files, ignore_errors=True)
        self.close()


def _rows(card: Card) -> list[str]:
    """The ids of a lesson's rows. One of format 1 has no stamp."""
    return [f"{card.id}.{card.stamp}.{key}" for key in range(card.keys)] if card.stamp else [card.id]


def _blank_unused(files: Path) -> None:
    """Chroma makes its graph's files out of memory that it has not cleared, which may hold any text of this process."""
    for header in files.glob("*/header.bin"):
        *_, count, slot = struct.unpack_from("<iQQQQ", header.read_bytes())
        for name, used in [("data_level0.bin", count * slot), ("length.bin", count * 4)]:
            with header.with_name(name).open("r+b") as file:
                unused = file.seek(0, 2) - used
                file.seek(used)
                file.write(bytes(max(unused, 0)))


def _release(*stacks: ExitStack) -> None:
    for stack in stacks:
        stack.close()


def _sizes(files: Path) -> bytes:
    found = (path for path in sorted(files.rglob("*")) if path.is_file() and path.name != _SEAL)
    return "".join(f"{path.name} {path.stat().st_size}\n" for path in found).encode()


def _is_sealed(files: Path) -> bool:
    return (files / _SEAL).is_file() and (files / _SEAL).read_bytes() == _sizes(files)


def memory_client() -> Any:
    """The in-memory Chroma that a whole process shares."""
    import chromadb

    with _opening:
        return chromadb.EphemeralClient(chroma.client_settings())


def memory_collection(held: ExitStack) -> Any:
    client, name = memory_client(), uuid.uuid4().hex
    collection = chroma.open_collection(client, name)
    held.callback(client.delete_collection, name)
    return collection
