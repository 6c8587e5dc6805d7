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
_NAME = rb"((?:@[\w.-]+/)?[\w.-]+)"
# For each program, where it names a package that it holds. Yarn names only some of them, and others besides.
_BUNDLES = {
    r"opt/node/(?:bin/node|lib/libnode\.so.*)": (
        rb"internal/deps/(?:acorn/)?%s/" % _NAME,
        rb"// node_modules/%s/" % _NAME,
    ),
    r".*/dist/pnpm\.cjs": (rb"node_modules/%s/" % _NAME,),
    r"opt/yarn/(?:bin/yarn|lib/cli)\.js": (rb'[{,]"?%s"?:"(?:[~^]\d|workspace:)' % _NAME, rb'"(@yarnpkg/[\w-]+)"'),
}


class Bundled(Value):
    names: tuple[str, ...]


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


def compiled_into(context: Context, layer: Layer, names: Collection[str]) -> list[str]:
    """Those of these packages that the layer's Node.js, pnpm or Yarn shows to be a part of itself."""

    def make() -> Bundled:
        found: set[bytes] = set()
        with tarfile.open(context.layers.existing(layer.digest)) as tar:
            for member in tar:
                signs = next((signs for path, signs in _BUNDLES.items() if re.fullmatch(path, member.name)), ())
                if signs and member.isreg() and (file := tar.extractfile(member)):
                    content = file.read()
                    found.update(name for sign in signs for name in re.findall(sign, content))
        return Bundled(names=tuple(sorted(name.decode() for name in found)))

    bundled = context.steps.once("packages", ("bundled", layer, repr(_BUNDLES)), Bundled, make).names
    return sorted(set(names).intersection([*bundled, layer.name]))
