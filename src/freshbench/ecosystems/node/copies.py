"""Finds the published copies of a project's packages in a layer, and replaces each by a link to the work tree."""

import posixpath
import re
import tarfile
from collections.abc import Collection, Mapping

from freshbench.ecosystems.base import Context
from freshbench.ecosystems.layouts import ancestors
from freshbench.ecosystems.node.project import json_table
from freshbench.model.record import Value
from freshbench.model.snapshot import TESTBED, Layer
from freshbench.sandbox import Archive

_MANIFEST = re.compile(r"(.*/node_modules/((?:@[^/]+/)?[^/]+))/package\.json", re.DOTALL)


class Copy(Value):
    path: str
    name: str
    version: str


class CleanLayer(Value):
    layer: Layer
    removed: tuple[Copy, ...]


def in_work_tree(folder: str) -> str:
    return posixpath.normpath(f"{TESTBED}/{folder}")


def find_copies(context: Context, layer: Layer, names: Collection[str]) -> list[Copy]:
    """A copy may be installed under another name, so the name in its package.json counts too."""
    found = []
    with tarfile.open(context.layers.existing(layer.digest)) as tar:
        for member in tar:
            if (match := _MANIFEST.fullmatch(f"/{member.name}")) and member.isreg():
                content = tar.extractfile(member)
                manifest = json_table(content.read() if content else b"")
                if name := next((name for name in (str(manifest.get("name")), match[2]) if name in names), None):
                    found.append(Copy(path=match[1], name=name, version=str(manifest.get("version"))))
    return found


def without_copies(context: Context, layer: Layer, folder_of: Mapping[str, str]) -> CleanLayer:
    def make() -> CleanLayer:
        copies = {copy.path: copy for copy in find_copies(context, layer, folder_of)}

        def fill(archive: Archive) -> None:
            with tarfile.open(context.layers.existing(layer.digest)) as tar:
                for member in tar:
                    path = f"/{member.name}"
                    if not copies.keys().isdisjoint(ancestors(path)):
                        continue
                    if path in copies:
                        archive.add_link(path, in_work_tree(folder_of[copies[path].name]))
                    else:
                        archive.add_member(path, member, tar)

        cleaned = context.layers.write(layer.name, layer.roots, fill) if copies else layer
        return CleanLayer(layer=cleaned, removed=tuple(copies.values()))

    inputs = "without copies", layer, dict(folder_of)
    return context.steps.once("packages", inputs, CleanLayer, make, lambda made: context.layers.has(made.layer))


def is_compiled_into(context: Context, layer: Layer, names: Collection[str]) -> bool:
    """Whether pnpm's one large script holds one of these packages. Its bundler names the path of each module."""
    with tarfile.open(context.layers.existing(layer.digest)) as tar:
        scripts = (tar.extractfile(member) for member in tar if member.name.endswith("/dist/pnpm.cjs"))
        texts = [script.read() for script in scripts if script]
    return any(f"node_modules/{name}/".encode() in text for text in texts for name in names)
