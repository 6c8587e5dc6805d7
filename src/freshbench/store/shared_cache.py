"""The folder that all workspaces of this machine share, and its lock."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from freshbench.model.errors import InputError
from freshbench.store.files import locked


def cache_folder() -> Path:
    """Where base systems and interpreters are kept for all workspaces. Safe to delete."""
    named = os.environ.get("FRESHBENCH_CACHE")
    return Path(named or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "freshbench"))


@contextmanager
def using_cache(*, alone: bool = False) -> Iterator[None]:
    """Held by all who may use the cache, and alone by whoever removes its parts."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(cache_folder() / ".lock", wait=not alone, shared=not alone))
        except BlockingIOError:
            raise InputError(f"Another freshbench command is using {cache_folder()}.", "Wait for it to end.") from None
        except OSError:
            # Many commands work without a cache that they can write to.
            if alone:
                raise
        yield
