"""Looks up the training cutoff that a model's maker has stated. No date is ever inferred."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, StringConstraints, ValidationError

from freshbench.host.shipped_files import shipped
from freshbench.model.config import DateText, Section, listed
from freshbench.model.dates import period_end
from freshbench.model.errors import InputError
from freshbench.store.toml import read_toml

USER_FILE = Path("freshbench-models.toml")
_FILE_HELP = 'Each entry is [[models]] with a name, a cutoff such as "2025-06", a source, and any aliases.'
# Amazon Bedrock writes [REGION.]MAKER.MODEL and often a version, as in openai.gpt-oss-120b-1:0.
_BEDROCK = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|google|meta|openai|xai)\.(?P<model>.+?)(?:-v1(?::0)?|(?<=\db)-1:0)?")
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class ModelCutoff(Section):
    name: _Text
    cutoff: DateText
    source: _Text
    aliases: Annotated[tuple[_Text, ...], BeforeValidator(listed)] = ()


def known_models(user_file: Path | None = None) -> dict[str, ModelCutoff]:
    """The shipped table, overridden by the user's file if there is one."""
    models = _read_table(shipped("tasks/models.toml"))
    if user_file or USER_FILE.exists():
        models |= _read_table(user_file or USER_FILE)
    return models


def look_up(name: str, known: dict[str, ModelCutoff]) -> ModelCutoff | None:
    return next((known[key] for key in map(_key, _spellings(name)) if key in known), None)


def cutoff_of(name: str, user_file: Path | None = None) -> ModelCutoff:
    known = known_models(user_file)
    model = look_up(name, known)
    if model:
        return model
    similar = dict.fromkeys(known[key].name for key in difflib.get_close_matches(_key(name), known, 3))
    hint = f" Similar known names: {', '.join(similar)}." if similar else ""
    raise InputError(
        f"No cutoff is known for {name!r}, and none is guessed.{hint}",
        f"Give --after DATE, or add the model to {user_file or USER_FILE}. {_FILE_HELP}",
    )


def _spellings(name: str) -> Iterator[str]:
    """The name, and then the name without what a provider adds to it. A date or a later version is never dropped."""
    yield name
    name = name.rpartition("/")[2].strip().lower()
    yield name
    if bedrock := _BEDROCK.fullmatch(name):
        name = bedrock["model"]
    # Vertex AI writes a snapshot as MODEL@DATE, and ends the name of an open model that it hosts with -maas.
    yield name.removesuffix("@default").removesuffix("-maas").replace("@", "-")


def _key(name: str) -> str:
    return re.sub(r"[\s._-]+", "-", name.strip().lower())


def _read_table(file: Path) -> dict[str, ModelCutoff]:
    table: dict[str, ModelCutoff] = {}
    for model in _read_entries(file):
        for name in (model.name, *model.aliases):
            first = table.setdefault(_key(name), model)
            if period_end(first.cutoff) != period_end(model.cutoff):
                raise InputError(f"{file} gives {name} two cutoffs.", "Keep one of them.")
    return table


def _read_entries(file: Path) -> Iterator[ModelCutoff]:
    data = read_toml(file, 1, _FILE_HELP)
    data.pop("format", None)
    entries = data.pop("models", [])
    if data:
        raise InputError(f"{file}: unknown key {next(iter(data))}.", _FILE_HELP)
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        try:
            model = ModelCutoff.model_validate(entry)
            period_end(model.cutoff)
        except ValidationError as error:
            fault = error.errors()[0]
            key = " ".join(map(str, fault["loc"]))
            raise InputError(f"{file}, model {number}: {key}: {fault['msg']}.", _FILE_HELP) from None
        except InputError as error:
            raise InputError(f"{file}, model {number}: {error.cause}", error.remedy) from None
        yield model
