"""The training cutoffs that makers have stated for their models. No date is ever inferred."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, StringConstraints, ValidationError

from freshbench.host.shipped import shipped
from freshbench.model.config import DateText, Section, listed
from freshbench.model.dates import period_end
from freshbench.model.errors import InputError
from freshbench.store.files import check_format
from freshbench.store.toml import read_toml

OWN_FILE = Path("freshbench-models.toml")
_SHAPE = 'Each entry is [[models]] with a name, a cutoff such as "2025-06", a source, and any aliases.'
# Amazon Bedrock writes [REGION.]MAKER.MODEL and often a version, as in openai.gpt-oss-120b-1:0.
_BEDROCK = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|google|meta|openai|xai)\.(?P<model>.+?)(?:-v1(?::0)?|(?<=\db)-1:0)?")
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Model(Section):
    name: Text
    cutoff: DateText
    source: Text
    aliases: Annotated[tuple[Text, ...], BeforeValidator(listed)] = ()


def known_models(own: Path | None = None) -> dict[str, Model]:
    """The user's file, if there is one, comes before ours."""
    own = own or (OWN_FILE if OWN_FILE.exists() else None)
    return {**_table(shipped("tasks/models.toml")), **(_table(own) if own else {})}


def look_up(name: str, known: dict[str, Model]) -> Model | None:
    return next((known[key] for key in map(_key, _spellings(name)) if key in known), None)


def _spellings(name: str) -> Iterator[str]:
    """The name, and then the name without what a provider adds to it. A date or a later version is never dropped."""
    yield name
    name = name.rpartition("/")[2].strip().lower()
    yield name
    if bedrock := _BEDROCK.fullmatch(name):
        name = bedrock["model"]
    # Vertex AI writes a snapshot as MODEL@DATE, and ends the name of an open model that it hosts with -maas.
    yield name.removesuffix("@default").removesuffix("-maas").replace("@", "-")


def cutoff_of(name: str, own: Path | None = None) -> Model:
    if found := look_up(name, known := known_models(own)):
        return found
    near = dict.fromkeys(known[key].name for key in difflib.get_close_matches(_key(name), known, 3))
    hint = f" Known names like it: {', '.join(near)}." if near else ""
    raise InputError(
        f"No cutoff is known for {name!r}, and none is guessed.{hint}",
        f"Give --after DATE, or add the model to {own or OWN_FILE}. {_SHAPE}",
    )


def _key(name: str) -> str:
    return re.sub(r"[\s._-]+", "-", name.strip().lower())


def _table(file: Path) -> dict[str, Model]:
    table: dict[str, Model] = {}
    for model in _models(file):
        for name in (model.name, *model.aliases):
            if period_end(table.setdefault(_key(name), model).cutoff) != period_end(model.cutoff):
                raise InputError(f"{file} gives {name} two cutoffs.", "Keep one of them.")
    return table


def _models(file: Path) -> Iterator[Model]:
    data = read_toml(file, 1, _SHAPE)
    if isinstance(version := data.pop("format", 1), int):
        check_format(version, file)
    entries = data.pop("models", [])
    if data:
        raise InputError(f"{file}: unknown key {next(iter(data))}.", _SHAPE)
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        try:
            model = Model.model_validate(entry)
            period_end(model.cutoff)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{file}, model {number}: {' '.join(map(str, fault['loc']))}: {fault['msg']}.", _SHAPE
            ) from None
        except InputError as error:
            raise InputError(f"{file}, model {number}: {error.cause}", error.remedy) from None
        yield model
