"""The table of ecosystems. An ecosystem holds all that depends on a project's language and package manager.

To add one, implement `Ecosystem` (base.py) and add a row to `ECOSYSTEMS`.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from freshbench.model.config import Recipe
from freshbench.model.errors import InputError
from freshbench.model.snapshot import TestCommand

if TYPE_CHECKING:  # Importing it would load git and the sandbox for every user of this package.
    from freshbench.ecosystems.base import Ecosystem

ECOSYSTEMS = {
    "python": ("freshbench.ecosystems.python.ecosystem", "PythonEcosystem"),
    "image": ("freshbench.ecosystems.image", "ImageEcosystem"),
}
"""The module and class of each ecosystem. A module is imported only when its ecosystem is chosen."""


@cache
def ecosystem_named(name: str) -> "Ecosystem":
    if name not in ECOSYSTEMS:
        raise InputError(f"There is no ecosystem named {name!r}.", f"Choose from: {', '.join(ECOSYSTEMS)}.")
    module, class_name = ECOSYSTEMS[name]
    ecosystem: Ecosystem = getattr(import_module(module), class_name)()
    return ecosystem


def ecosystem_of(source: Recipe | TestCommand) -> "Ecosystem":
    """The ecosystem of a repository's recipe, or of a sealed task: `ecosystem_of(snapshot.tests)`.

    Stored records do not name their ecosystem, because a new field would change the digests of published releases.
    """
    return ecosystem_named("image" if source.junit else "python")
