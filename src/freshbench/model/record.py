"""What all stored data has in common: a format version and a digest."""

import hashlib
import json
from datetime import UTC
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python

FORMAT = 1

Instant = Annotated[AwareDatetime, AfterValidator(lambda moment: moment.astimezone(UTC))]


class Value(BaseModel):
    """An immutable part of a record."""

    model_config = ConfigDict(frozen=True)


class Record(Value):
    """A document that is stored on its own."""

    format: int = FORMAT


def digest_of(*parts: object) -> str:
    """The SHA-256 of the canonical JSON of `parts`: sorted keys, no spaces, ASCII only."""
    text = json.dumps(to_jsonable_python(parts), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def omitted_if_empty(default: Any) -> Any:
    """A field that is left out of the JSON while it is empty, so that records without it keep their digests."""
    return Field(default=default, exclude_if=lambda value: value == default)
