"""A folder's Chroma index, kept in step with its record.

Chroma's files survive neither a second writer nor every crash. So only the holder of a file lock
opens them, and every other process builds its index in memory. A marker file exists while they are
being written: an index found with it is thrown away.
"""

import shutil
import threading
import uuid
import weakref
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from critgraph.bank import chroma
from critgraph.bank.catalogue import Catalogue
from critgraph.bank.store import Vector, batches

_WRITING = "writing"
_opening = threading.Lock()  # Chroma's clients share one unguarded registry.


class Index:
    """The active lessons' vectors. It holds no text of theirs, and opens on first use."""

    def __init__(
        self,
        folder: Path,
        uid: Callable[[], str],
        catalogue: Callable[[], Catalogue],
        vectors: Callable[[Collection[str]], Mapping[str, Vector]],
    ) -> None:
        self._folder, self._uid, self._catalogue, self._vectors = folder, uid, catalogue, vectors
        self._lock = threading.RLock()
        self._held = ExitStack()
        weakref.finalize(self, self._held.close)
        self._collection: Any = None
        self._files: Path | None = None
        self._ids: set[str] = set()
        self._matches: Catalogue | None = None

    def nearest(self, vector: Vector, count: int, scope: str | None) -> dict[str, float]:
        """Search, rebuilding a damaged index: first on disk, and in memory if that fails too."""
        with self._lock:
            for _ in range(2):
                try:
                    if self._collection is None and not self._open_on_disk():
                        break
                    return chroma.query(self._collection, self._update(), vector, count, scope)
                except Exception:
                    self._discard()
            self._collection = memory_collection(self._held)
            return chroma.query(self._collection, self._update(), vector, count, scope)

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
            self._collection, self._files, self._ids, self._matches = None, None, set(), None
            self._held.close()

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
        sound = [path for path in found if path.name.startswith(uid) and not (path / _WRITING).exists()][:1]
        for path in set(found) - set(sound):
            shutil.rmtree(path)
        self._files = sound[0] if sound else self._folder / f"{uid}-{uuid.uuid4().hex[:8]}"
        self._files.mkdir(exist_ok=True)
        import chromadb

        self._mark(writing=True)
        with _opening:
            client: Any = chromadb.PersistentClient(self._files, chroma.client_settings())
        self._held.callback(client.close)
        self._collection = chroma.open_collection(client, "lessons")
        self._ids = {id_ for page in chroma.pages(self._collection, []) for id_ in page["ids"]}
        return True

    def _update(self) -> Catalogue:
        """An id fixes a lesson's vector and scope, so the difference between two sets of ids is all the work."""
        catalogue = self._catalogue()
        if catalogue is not self._matches:
            self._mark(writing=True)
            for ids in batches(self._ids - catalogue.active.keys()):
                self._collection.delete(ids)
                self._ids.difference_update(ids)
            for ids in batches(sorted(catalogue.active.keys() - self._ids)):
                if vectors := self._vectors(ids):
                    audiences = [{"audience": chroma.audience(catalogue.active[id_])} for id_ in vectors]
                    self._collection.upsert(list(vectors), list(vectors.values()), audiences)
                    self._ids.update(vectors)
            self._mark(writing=False)
            self._matches = catalogue
        return catalogue

    def _mark(self, *, writing: bool) -> None:
        if self._files and writing:
            (self._files / _WRITING).touch()
        elif self._files:
            (self._files / _WRITING).unlink(missing_ok=True)

    def _discard(self) -> None:
        with suppress(OSError):
            self._mark(writing=True)
        self.close()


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
