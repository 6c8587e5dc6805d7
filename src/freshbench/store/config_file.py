"""Reading freshbench.toml."""

import difflib
import os
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from freshbench.model.config import Config, RepoConfig
from freshbench.model.errors import InputError
from freshbench.store.files import check_format
from freshbench.store.toml import read_toml, values_in

MAX_MB = 1


def load_config(path: str | os.PathLike[str]) -> Config:
    """Relative paths in the file are taken from its own folder."""
    file = Path(path)
    data = read_toml(file, MAX_MB, 'Text and dates go in straight quotes, as in cutoff = "2025-12".')
    if any(isinstance(value, str) and "\0" in value for value in values_in(data)):
        raise InputError(f"{file} holds \\u0000, which no name, path or command can.", "Remove it.")
    if isinstance(data.get("format"), int):
        check_format(data["format"], file)
    repos = data.get("repos", [])
    if isinstance(repos, dict | str):
        repos = [repos]
    if isinstance(repos, list):
        data["repos"] = [{"source": repo} if isinstance(repo, str) else repo for repo in repos]
    return anchored(checked(data, str(file)), file.parent).found_in(file.parent, file)


def anchored(config: Config, start: Path) -> Config:
    """With its relative paths taken from that folder."""

    def beside(name: str) -> str:
        found = start / name
        return str(found) if name and os.path.exists(found) else name

    def from_here(name: str) -> str:
        return str(start / os.path.expanduser(name))

    def corpus(name: str) -> str:
        """A path or a pattern, unless it is a dataset or a repository that lies elsewhere."""
        if name.lower().startswith("hf:"):
            folder, mark, options = name[3:].partition("?")
            return f"hf:{beside(folder)}{mark}{options}"
        repo, mark, date = name.rpartition("@")
        return f"{beside(repo)}@{date}" if mark and not os.path.exists(from_here(name)) else name and from_here(name)

    def placed(repo: RepoConfig) -> RepoConfig:
        image, dockerfile = repo.recipe.image, repo.recipe.dockerfile
        own = {"image": image and beside(image), "dockerfile": dockerfile and from_here(dockerfile)}
        paths = {"source": beside(repo.source), "issues": tuple(map(from_here, repo.issues))}
        return repo.model_copy(update={**paths, "recipe": repo.recipe.model_copy(update=own)})

    repos = tuple(map(placed, config.repos))
    paths = {
        "base_image": config.base_image and beside(config.base_image),
        "corpora": tuple(map(corpus, config.corpora)),
        "decisions": config.decisions and from_here(config.decisions),
    }
    return config.model_copy(update={"repos": repos, **paths})


def checked(data: dict[str, Any], place: str) -> Config:
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        raise _explained(error.errors()[0], place) from None


def _explained(error: ErrorDetails, place: str) -> InputError:
    names = [part for part in error["loc"] if isinstance(part, str)]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
    if error["type"] == "missing":
        return InputError(f"{place}: {key} is missing.", "Add it.")
    if error["type"] != "extra_forbidden":
        given = error["input"]
        wanted = error["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
        what = "does not fit together" if error["type"] == "value_error" and key.endswith("recipe") else None
        return InputError(f"{place}: {key} {what or f'cannot be {given!r}'}.", f"{wanted[0].upper()}{wanted[1:]}.")
    keys = _keys(Config)
    here = [known[-1] for known in keys if list(known[:-1]) == names[:-1]]
    elsewhere = [known for known in keys if known[-1] == names[-1]]
    if elsewhere:
        table = ".".join(elsewhere[0][:-1])
        hint = f"It belongs under [{table}]." if table else "It belongs at the top, above the first [table]."
    else:
        hint = "".join(f"Did you mean {near}?" for near in difflib.get_close_matches(names[-1], here, 1))
    return InputError(f"{place}: unknown key {key}.", f"{hint} The keys there are: {', '.join(here)}.".strip())


def _keys(section: type[BaseModel]) -> list[tuple[str, ...]]:
    keys: list[tuple[str, ...]] = []
    for name, field in section.model_fields.items():
        keys.append((name,))
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += [(name, *inner) for inner in _keys(kind)]
    return keys
