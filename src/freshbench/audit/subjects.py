"""The audit of a snapshot, of what is added to one, of an image or of a folder."""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

from docker.errors import NotFound

from freshbench.audit.reading import folders, images
from freshbench.audit.reading.containers import tar_parts
from freshbench.audit.reading.eviction import evict
from freshbench.audit.reading.index import Index
from freshbench.audit.reading.places import Origin
from freshbench.audit.reading.shelf import Shelf
from freshbench.audit.searching.keys import KEY, in_names
from freshbench.audit.searching.search import Result, search, search_beside
from freshbench.formats.answer import Answer
from freshbench.host.leftovers import scratch_in
from freshbench.model.audit import Audit, Finding, NotChecked
from freshbench.model.errors import FreshbenchError, InfrastructureError, InputError, storable
from freshbench.model.snapshot import Base, Stack
from freshbench.sandbox import Layers
from freshbench.sandbox.engine import connect, engine_errors

AUDIT_VERSION = 2
"""Raise it when the same bytes could give another report."""
MOST_LISTED = 1000


def audit_stack(name: str, stack: Stack, layers: Layers, answer: Answer, cache: Path, own_cache: Path) -> Audit:
    """Reads the archives that either runtime starts. Indexes of the project's own layers go to `own_cache`."""
    with _shared_shelf(cache) as shelf, _shelf(own_cache) as own:
        projects = {layer.digest for layer in stack.layers if layer.writable}
        indexes, more = list[Index](), list[Result]()
        is_image, has_archive = stack.base.is_image, layers.path(stack.base.digest).exists()
        try:
            indexes += _base_layers(stack.base, shelf) if is_image else ()
        except FreshbenchError:
            if not has_archive:
                raise
            more.append(NotChecked(location="the base image", reason="files that its own layers delete are not read"))
        named = {stack.base.digest: "base"} if has_archive or not is_image else {}
        for digest, layer in {**named, **{one.digest: one.name for one in stack.layers}}.items():
            path = layers.existing(digest).absolute()
            origin = Origin(f"layer {layer} ({digest[:12]})", f"cat {quote(str(path))}")
            # An exported image is named by the image's id.
            claimed = None if is_image and digest in named else digest
            indexes.append((own if digest in projects else shelf).file(origin, path, claimed))
        settings = {key: f"{key}={value}" for key, value in {**stack.base.env, **stack.env}.items()}
        showing = f"freshbench shell {quote(name)} -- env"
        return _report(name, stack.digest, indexes, answer, more, _settings(settings, showing, answer, shelf))


class Additions:
    """Files and texts that enter a sandbox beside its snapshot."""

    def __init__(self, indexes: Sequence[Index]) -> None:
        self._indexes = indexes

    def audit(self, name: str, stack: Stack, layers: Layers, answer: Answer, own_cache: Path) -> Audit:
        """Of the snapshot, only the project's own layers are read. They show what is older than the answer."""
        with _shelf(own_cache) as shelf:
            snapshot = [
                shelf.file(Origin(f"layer {layer.name}", ""), layers.existing(layer.digest), layer.digest)
                for layer in stack.layers
                if layer.writable
            ]
            if damage := [reason for index in snapshot for chain, reason in index.skipped if not chain]:
                cause = f"A layer of {name} is damaged: {damage[0]}."
                raise InfrastructureError(cause, "Run `freshbench build` again, or fetch the release again.")
            return _listed(name, stack.digest, self._indexes, search_beside(snapshot, self._indexes, answer))


@contextmanager
def read_additions(archives: Sequence[Path], texts: Mapping[str, bytes]) -> Iterator[Additions]:
    """`archives` are tar files, and `texts` are keyed by their place. Both may hold keys, so no index is kept."""
    with tempfile.TemporaryDirectory() as scratch:
        shelf = Shelf(Path(scratch), Path(scratch))
        parts = ((("setting", place), io.BytesIO(text)) for place, text in texts.items())
        indexes = [shelf.once(Origin("options", ""), parts)]
        for archive in archives:
            with archive.open("rb") as file:
                indexes.append(shelf.once(Origin("--file", ""), tar_parts(file)))
        yield Additions(indexes)


def _base_layers(base: Base, shelf: Shelf) -> Sequence[Index]:
    """Docker's two image stores give one image different ids, so a pulled one is also sought by its pinned name."""
    try:
        return _from_engine(f"sha256:{base.digest}", shelf).layers
    except FreshbenchError:
        if base.origin != "registry":
            raise
        return _from_engine(base.reference, shelf).layers


def audit_image(image: str, answer: Answer, cache: Path) -> Audit:
    """`image` is the path of a saved one, or else a name in the engine. Nothing is pulled."""
    with _shared_shelf(cache) as shelf:
        if os.path.isdir(image):
            raise InputError(f"{image} is a folder.", "Use `audit folder`, or pack an OCI layout with tar.")
        if os.path.isfile(image):
            with open(image, "rb") as file:
                found = images.saved(file, image, f"tar -xOf {quote(os.path.abspath(image))} --", shelf)
        elif re.search(r"^[./~]|\.(tar|tgz|gz|xz)$", image):
            raise InputError(f"There is no file {image}.", "Check the path.")
        else:
            found = _from_engine(image, shelf)
        absent = [NotChecked(location=name, reason="the archive does not hold it") for name in found.missing]
        settings = _settings(found.settings, found.showing, answer, shelf)
        return _report(image, found.digest, found.layers, answer, absent, settings)


def audit_folder(folder: Path, answer: Answer) -> Audit:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Give a checkout or a root file system.")
    with tempfile.TemporaryDirectory() as scratch:
        root, shelf = folder.resolve(), Shelf(Path(scratch), Path(scratch))
        indexes = [shelf.once(Origin(str(folder), str(root)), folders.files(root, Path(scratch).resolve()))]
        for store in folders.borrowed(root):
            indexes.append(shelf.once(Origin(str(store.parent), str(store.parent)), folders.stored(store)))
        return _report(str(folder), None, indexes, answer, [], ([], []))


@contextmanager
def _shelf(cache: Path) -> Iterator[Shelf]:
    with scratch_in(cache) as scratch:
        yield Shelf(cache, scratch)


@contextmanager
def _shared_shelf(cache: Path) -> Iterator[Shelf]:
    with _shelf(cache) as shelf:
        try:
            yield shelf
        finally:
            if shelf.has_grown:
                evict(cache, shelf.used)


def _from_engine(name: str, shelf: Shelf) -> images.Image:
    api = connect()
    with shelf.scratch_file() as file:
        with engine_errors(f"save {name}"):
            try:
                # A name without a tag would save every image of that repository.
                described = api.inspect_image(name)
            except NotFound:
                raise InputError(f"The engine has no image {name}.", "Pull or load it, or give a saved one.") from None
            file.writelines(api.get_image(described["Id"]))
        file.seek(0)
        found = images.saved(file, name, f"docker save {quote(described['Id'])} | tar -xO --", shelf)
    found.settings.update(images.settings(described.get("RepoTags"), "names"))
    found.showing = "(docker inspect {0}; docker history --no-trunc {0})".format(quote(described["Id"]))
    return found


def _settings(
    settings: Mapping[str, str], showing: str, answer: Answer, shelf: Shelf
) -> tuple[list[Index], list[Result]]:
    texts = {storable(place): storable(text) for place, text in settings.items()}
    parts = ((("setting", key), io.BytesIO(text.encode())) for key, text in texts.items())
    index = shelf.once(Origin("settings", showing), parts)
    named = ((key, re.search(in_names(answer), f"{key}={text}")) for key, text in texts.items())
    return [index], [_named_in_settings(key, found[0], showing) for key, found in named if found]


def _named_in_settings(place: str, words: str, showing: str) -> Finding:
    # The words end in a commit or a number. A saved image has all of its settings on one line.
    key = re.findall("[0-9A-Za-z]+", words)[-1]
    command = f"{showing} | tr , '\\n' | grep -aF -e {key}"
    return Finding(kind=KEY, location=f"settings > {place}", evidence=words, command=command)


def _report(
    subject: str,
    digest: str | None,
    indexes: Sequence[Index],
    answer: Answer,
    more: Iterable[Result],
    settings: tuple[list[Index], list[Result]],
) -> Audit:
    return _listed(subject, digest, indexes, [*search([*indexes, *settings[0]], answer), *settings[1], *more])


def _listed(subject: str, digest: str | None, indexes: Sequence[Index], searched: Iterable[Result]) -> Audit:
    found: dict[str, dict[str, Result]] = {}
    for one in searched:
        kind, key = (one.kind, one.location) if isinstance(one, Finding) else ("", one.location + one.reason)
        found.setdefault(kind, {}).setdefault(key, one)
    results = [one for own in found.values() for one in [*own.values()][:MOST_LISTED]]
    results += [
        NotChecked(location=f"the list of {kind or 'these'}", reason=f"{len(own) - MOST_LISTED} are left off")
        for kind, own in found.items()
        if len(own) > MOST_LISTED
    ]
    read = {"documents": sum(len(index.chains) for index in indexes), "bytes": sum(index.bytes for index in indexes)}
    return Audit(
        subject=storable(subject),
        version=AUDIT_VERSION,
        digest=digest,
        findings=tuple(one for one in results if isinstance(one, Finding)),
        not_checked=tuple(one for one in results if isinstance(one, NotChecked)),
        read=read,
    )
