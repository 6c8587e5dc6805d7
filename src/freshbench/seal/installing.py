"""A Python project and its locked packages, ready to go into a snapshot."""

from pathlib import Path
from typing import NamedTuple

from freshbench.model.config import Recipe
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Environment, Layer, Stack
from freshbench.seal import declared, requirements
from freshbench.seal.context import Context
from freshbench.seal.editable import Editable, install_editable
from freshbench.seal.interpreter import Toolchain
from freshbench.seal.locking import constraints_of
from freshbench.seal.packages import packages
from freshbench.seal.project import Project
from freshbench.seal.uv import Uv
from freshbench.seal.wheels import Builder


class Installed(NamedTuple):
    editable: Editable | None = None
    layers: tuple[Layer, ...] = ()
    lock: str = ""
    sources: tuple[str, ...] = ()
    removed_copies: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def install(
    context: Context,
    stack: Stack,
    python: Toolchain,
    project: Project,
    recipe: Recipe,
    locked: Environment | None,
    archives: list[Path],
    scratch: Path,
) -> Installed:
    """`archives` hold the checkout."""
    platform = stack.base.platform
    uv = Uv(python.version, platform, context.wheels / digest_of(python.version, platform, project.date)[:16])
    builder = Builder(context, stack, uv, project.date)
    editable = install_editable(builder, project, archives, scratch)

    markers = requirements.marker_values(python.version, platform)
    listings = declared.listings(project)
    if editable.metadata is not None:
        others = [listing for listing in listings if listing.kind not in ("runtime", "extra")]
        listings = [*requirements.from_metadata(editable.metadata, markers), *others]
    wanted = requirements.choose(listings, editable.name, project.test_imports(), markers, recipe.packages)
    pins = constraints_of(declared.pins(project))
    for line in recipe.packages:
        pins.pop(requirements.name_of(line), None)
    lock = builder.restore(locked.lock) if locked else builder.lock(wanted, pins, editable.name)
    installed = packages(builder, python, lock.text, project, editable.name)
    return Installed(
        editable=editable,
        layers=(installed.layer,),
        lock=lock.text,
        sources=(*wanted.sources, "the lock file") if pins else wanted.sources,
        removed_copies=installed.removed_copies,
        notes=(*editable.notes, *wanted.notes, *lock.notes),
    )
