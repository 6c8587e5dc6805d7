"""Build coding benchmarks that a model cannot have seen and cannot look up."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from freshbench.model.errors import FreshbenchError
    from freshbench.pipeline.build.start import build
    from freshbench.pipeline.release.publish import publish
    from freshbench.store.config_file import load_config

__all__ = ["FreshbenchError", "build", "load_config", "publish"]

# Imported on first use, so that `freshbench --help` does not wait for them.
_MODULES = {
    "FreshbenchError": "model.errors",
    "build": "pipeline.build.start",
    "load_config": "store.config_file",
    "publish": "pipeline.release.publish",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'freshbench' has no attribute {name!r}")
    return getattr(import_module(f"freshbench.{_MODULES[name]}"), name)
