"""The settings of a workspace that has been built before."""

from pathlib import Path

from freshbench.model.config import Config
from freshbench.store import Workspace, load_config


def standing_settings(workspace: Workspace, file: Path | None) -> Config:
    """Those of `file`, or else of the file that it was built with. What a file leaves to flags stays as it was."""
    saved = workspace.settings()
    file = file or (saved.file if saved.file and saved.file.is_file() else None)
    if file is None:
        return saved
    config = load_config(file)
    if config.repos:
        return config.model_copy(update={"cutoff": config.cutoff or saved.cutoff})
    return saved.model_copy(update={key: getattr(config, key) for key in config.model_fields_set - {"repos"}})
