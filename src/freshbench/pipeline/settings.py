"""Combines freshbench.toml, the command line's flags and the settings that a workspace has stored."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from freshbench.git.mirror import locate
from freshbench.model.config import Config, RepoConfig
from freshbench.model.dates import Window, period_end
from freshbench.model.errors import InputError
from freshbench.store import Workspace, load_config
from freshbench.store.toml import M, checked

DEFAULT_FILE = Path("freshbench.toml")


def window_of(config: Config) -> Window:
    if config.cutoff is None:
        raise InputError(
            "No cutoff is given.",
            "Name the last day that a model may have seen, with --cutoff 2025-12-31 or in freshbench.toml.",
        )
    window = Window(start=period_end(config.cutoff), end=period_end(config.until) if config.until else None)
    if window.end and window.end <= window.start:
        raise InputError(
            f"The window is empty: it would run {window}.", "Give an --until that is later than the --cutoff."
        )
    return window


def build_settings(
    file: Path | None, repos: Sequence[str], flags: Mapping[str, object], issues: Sequence[Path] = ()
) -> Config:
    """Flags win. A repository named on the command line keeps the recipe that the file has for it."""
    config = load_config(file or DEFAULT_FILE) if file or DEFAULT_FILE.exists() else Config()
    chosen = [_entry(config, source) for source in dict.fromkeys(repos)] or list(config.repos)
    if issues and len(chosen) > 1:
        raise InputError(
            "--issues does not say which repository the issues belong to.",
            "Build one repository at a time, or set `issues` for each in freshbench.toml.",
        )
    if issues:
        chosen = [repo.model_copy(update={"issues": tuple(map(str, issues))}) for repo in chosen]
    return with_flags(config, flags).model_copy(update={"repos": tuple(chosen)})


def with_flags(section: M, flags: Mapping[str, object]) -> M:
    """Each flag that was given overrides the setting of its name. Other flags are ignored."""
    kind = type(section)
    given = {name: value for name, value in flags.items() if name in kind.model_fields and value not in (None, [], ())}
    values = checked(kind, given, "The options")
    return section.model_copy(update={name: getattr(values, name) for name in given})


def _entry(config: Config, source: str) -> RepoConfig:
    return next((repo for repo in config.repos if is_named(repo, source)), RepoConfig(source=source))


def is_named(repo: RepoConfig, source: str) -> bool:
    """Whether `source` is the repository's name, or another spelling of its source."""

    def place(text: str) -> object:
        try:
            found = locate(text)
        except InputError:
            return text
        return found if isinstance(found, Path) else found.rstrip("/").removesuffix(".git").lower()

    return repo.name == source or place(repo.source) == place(source)


def settings_for_release(file: Path | None, workspace: Path) -> Config:
    return stored_settings(Workspace(workspace), file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None))


def stored_settings(workspace: Workspace, file: Path | None) -> Config:
    """The settings of `file`, or else of the file of the latest build. What that build got from flags stays."""
    saved = workspace.settings()
    file = file or (saved.file if saved.file and saved.file.is_file() else None)
    if file is None:
        return saved
    config = load_config(file)
    if config.repos:
        return config.model_copy(update={"cutoff": config.cutoff or saved.cutoff})
    keys = config.model_fields_set - {"repos"}
    # No flag sets the writer, and one that was taken out of the file must get no more answers.
    if config.file == saved.file or keys & {"statement_command", "statement_model"}:
        keys |= {key for key in Config.model_fields if key.startswith("statement_")}
    return saved.model_copy(update={key: getattr(config, key) for key in keys})
