"""The table of ecosystems. An ecosystem holds all that depends on a project's language and package manager.

To add one, implement `Ecosystem` (base.py) and add a row to `ECOSYSTEMS`.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from freshbench.model.change import Layout
from freshbench.model.config import Recipe
from freshbench.model.errors import InputError
from freshbench.model.snapshot import TestCommand

if TYPE_CHECKING:  # Importing it would load git and the sandbox for every user of this package.
    from freshbench.ecosystems.base import Ecosystem

ECOSYSTEMS = {
    "python": ("freshbench.ecosystems.python.ecosystem", "PythonEcosystem"),
    "go": ("freshbench.ecosystems.go.ecosystem", "GoEcosystem"),
    "node": ("freshbench.ecosystems.node.ecosystem", "NodeEcosystem"),
    "rust": ("freshbench.ecosystems.rust.ecosystem", "RustEcosystem"),
    "image": ("freshbench.ecosystems.image", "ImageEcosystem"),
}
"""The module and class of each ecosystem. Mining imports them all, so each imports its slow libraries late."""


@cache
def ecosystem_named(name: str) -> "Ecosystem":
    if name not in ECOSYSTEMS:
        raise InputError(f"There is no ecosystem named {name!r}.", f"Choose from: {', '.join(ECOSYSTEMS)}.")
    module, class_name = ECOSYSTEMS[name]
    ecosystem: Ecosystem = getattr(import_module(module), class_name)()
    return ecosystem


def ecosystem_of(tests: TestCommand) -> "Ecosystem":
    """The ecosystem of a sealed task: `ecosystem_of(snapshot.tests)`.

    Records name neither Python nor the image, which keeps the digests of published releases.
    """
    return ecosystem_named(tests.ecosystem or ("image" if tests.junit else "python"))


def ecosystem_for(recipe: Recipe, layout: Layout) -> "Ecosystem":
    """The ecosystem of a candidate that is not yet sealed."""
    return ecosystem_named(layout.ecosystem or ("image" if recipe.junit else "python"))
