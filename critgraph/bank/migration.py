"""Bringing a bank of format 1 up to format 2.

A record of format 1 is read as it stands, so the bank is whole at every moment of the migration. All that such a
lesson lacks is the vectors of its new keys. They are added a batch at a time, and the next opening goes on from there.
"""

import logging
from collections.abc import Mapping
from typing import Any

from critgraph.bank.finder import Finder
from critgraph.bank.history import Edit
from critgraph.bank.store import Store, batches

logger = logging.getLogger(__name__)

FORMAT = 2
_MIGRATING = "migrating"


def migrate(store: Store, finder: Finder, settings: Mapping[str, Any], location: str) -> None:
    """Begin or finish a migration, if one is due. Where that cannot be done now, the bank is used as it is."""
    if settings["format"] == FORMAT and not settings.get(_MIGRATING):
        return
    try:
        # First of all, since an older release would show a model the conversations of format 2.
        store.set_settings({"format": FORMAT, _MIGRATING: True}, replace=True)
        while old := [card.id for card in store.catalogue().cards.values() if not card.stamp]:
            finder.check_embedder()
            logger.info("Migrating %d lessons of the bank at %s to format %d.", len(old), location, FORMAT)
            for ids in batches(old, 500):
                lessons = store.get(ids)
                edits = [Edit(id_, lesson, lesson) for id_, lesson in lessons.items()]
                store.commit(edits, finder.vectors.of_lessons(lessons.values()), [])
        store.set_settings({_MIGRATING: False}, replace=True)
    except Exception as error:  # The folder is read-only, say, or the bank was opened without its embedder.
        logger.warning(
            "The bank at %s has lessons of format 1, which are found only by their old vectors until it is opened "
            "with its embedder and can be written: %s",
            location,
            error,
        )
