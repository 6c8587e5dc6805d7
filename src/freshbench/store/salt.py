"""The secret salt behind a workspace's task ids, as workspace.json holds it."""

import json
from pathlib import Path

from pydantic import Field

from freshbench.model.errors import InputError
from freshbench.model.record import Record, digest_of
from freshbench.store.files import check_format

_REMEDY = (
    'Restore it from a backup, or write the salt into it as {"format": 1, "id_salt": "THE SALT"}. '
    "If the salt is lost, put new random text there: published tasks keep their ids, and all others get new ones."
)


class Identity(Record):
    id_salt: str = Field(min_length=1)
    drawn_salt: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """The workspace's first salt, once a configuration has replaced it."""

    @property
    def label_seed(self) -> str:
        """Copies of a workspace share it."""
        return digest_of("label", self.drawn_salt or self.id_salt)[:12]


def read_identity(path: Path) -> Identity:
    """The error never quotes the file, and never advises to remove it."""
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored["format"], path)
        return Identity.model_validate(stored)
    except FileNotFoundError:
        raise InputError(f"{path} is missing. It holds the secret salt behind the task ids.", _REMEDY) from None
    except (ValueError, KeyError, TypeError):
        cause = f"{path} is damaged. Keep it: it holds the secret salt behind the task ids, which may still be legible."
        raise InputError(cause, _REMEDY) from None
