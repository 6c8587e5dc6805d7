"""The workspace: records as JSON files, each written by rename."""

from freshbench.store.cache import StepCache
from freshbench.store.config_file import load_config
from freshbench.store.decisions import Decisions
from freshbench.store.shared_cache import cache_folder
from freshbench.store.workspace import Build, Workspace

__all__ = ["Build", "Decisions", "StepCache", "Workspace", "cache_folder", "load_config"]
