"""Reads freshbench.toml, and resolves the paths in it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from freshbench.model.config import Config, RepoConfig
from freshbench.model.errors import InputError
from freshbench.store.toml import M, checked, read_toml, values_in

_PATH_KEYS = ("source", "issues", "image", "dockerfile", "base_image", "corpora", "decisions")
MAX_MB = 1


def load_config(path: str | os.PathLike[str]) -> Config:
    """Relative paths in the file are taken from its own folder."""
    file = Path(path)
    data = read_toml(file, MAX_MB, 'Text and dates go in straight quotes, as in cutoff = "2025-12".')
    if any(isinstance(value, str) and "\0" in value for value in values_in(data)):
        raise InputError(f"{file} holds \\u0000, which no name, path or command can.", "Remove it.")
    repos = data.get("repos", [])
    if isinstance(repos, dict | str):
        repos = [repos]
    if isinstance(repos, list):
        data["repos"] = [{"source": repo} if isinstance(repo, str) else repo for repo in repos]
    config = anchored(checked(Config, data, str(file)), file.parent)
    return config.model_copy(update={"repos": _with_appended_recipes(config.repos)}).found_in(file.parent, file)


def _with_appended_recipes(repos: Sequence[RepoConfig]) -> tuple[RepoConfig, ...]:
    """An entry that repeats a repository with a recipe, as `freshbench recipe` prints one, adds to the first entry."""

    def identity(repo: RepoConfig) -> object:
        return os.path.realpath(repo.source) if os.path.exists(repo.source) else repo.source, repo.name, repo.branch

    joined: list[RepoConfig] = []
    places: dict[object, int] = {}
    for repo in repos:
        place = places.setdefault(identity(repo), len(joined))
        if place == len(joined) or "recipe" not in repo.model_fields_set:
            joined.append(repo)
        else:
            joined[place] = joined[place].model_copy(update={"recipe": joined[place].recipe.plus(repo.recipe)})
    return tuple(joined)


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

    rules = {"corpora": corpus, "issues": from_here, "dockerfile": from_here, "decisions": from_here}
    return with_paths(config, lambda key, name: rules.get(key, beside)(name))


def with_paths(section: M, change: Callable[[str, str], str]) -> M:
    """A copy in which each value that may be a path is replaced. `change` gets its key and the value."""
    changed: dict[str, object] = {}
    for key, value in section:
        if key == "repos":
            changed[key] = tuple(with_paths(repo, change) for repo in value)
        elif key == "recipe":
            changed[key] = with_paths(value, change)
        elif key in _PATH_KEYS and value:
            changed[key] = change(key, value) if isinstance(value, str) else tuple(change(key, name) for name in value)
    return section.model_copy(update=changed)
