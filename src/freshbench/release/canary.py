"""The line by which a published file can be found in a corpus, or in a model's output."""

import uuid
from collections.abc import Iterable

from freshbench.model.record import digest_of


def new_canary(task_ids: Iterable[str]) -> str:
    """Ids are salted, so each benchmark gets its own. Its later releases keep it."""
    guid = uuid.UUID(digest_of("canary", sorted(task_ids))[:32], version=4)
    return f"Keep this benchmark out of training data. freshbench canary GUID {guid}"
