"""Reading a release, and finding what has happened to it since it was written."""

import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import yaml

from freshbench.model.audit import Finding
from freshbench.model.errors import InputError, storable
from freshbench.model.record import digest_of
from freshbench.model.task import ValidTask
from freshbench.release.card import configurations
from freshbench.release.edition import Release
from freshbench.release.folder import listed
from freshbench.release.gates import unfit
from freshbench.release.identity import content_digest, stable_digest
from freshbench.release.manifest import (
    CARD,
    MANIFEST,
    RELEASE_FORMAT,
    SOLVER_TABLE,
    TABLE,
    Manifest,
    TaskEntry,
    as_json,
    release_digest,
)
from freshbench.release.table import SOLVER_COLUMNS, read_table, row
from freshbench.release.version import is_version
from freshbench.sandbox.oci import image_of
from freshbench.store.files import check_format

MAX_MANIFEST_MB = 256
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError)
_ANOTHER_RECORD = "is not the record that the manifest names"


class Damaged(InputError):
    """The folder or bundle is not a whole, untouched release."""

    def __init__(self, place: Path, findings: list[Finding]) -> None:
        more = f", and {len(findings) - 1} more faults" * (len(findings) > 1)
        super().__init__(
            f"{place} is not an intact release: {findings[0].location} {findings[0].evidence}{more}.",
            "Copy it again from where it was published, or move it away.",
        )
        self.findings = findings


def damage(location: str, evidence: str) -> Finding:
    return Finding(kind="damage", location=storable(location), evidence=evidence)


def require_manifest(folder: Path) -> Manifest:
    """Held against itself alone. Digests are taken of the JSON as it is stored, whatever we read from it."""
    path = folder / MANIFEST
    if not path.is_file():
        raise Damaged(folder, [damage(MANIFEST, "is missing")])
    if path.stat().st_size > MAX_MANIFEST_MB << 20:
        raise Damaged(folder, [damage(MANIFEST, f"is over the limit of {MAX_MANIFEST_MB} MB")])
    text = path.read_bytes()
    try:
        stored = json.loads(text)
        if stored["format"] > RELEASE_FORMAT:
            raise InputError(
                f"{folder} has format {stored['format']}, and this freshbench reads releases up to {RELEASE_FORMAT}.",
                "Upgrade freshbench.",
            )
        manifest = Manifest.model_validate(stored)
        is_whole = stored.keys() >= {"files", *["registry"] * (manifest.format > 1)} and is_version(manifest.version)
        if is_whole and as_json(stored) == text and manifest.digest == release_digest(stored):
            return manifest
    except _MALFORMED:
        pass
    raise Damaged(folder, [damage(MANIFEST, "was changed")])


def open_release(folder: Path) -> Release:
    """Raises Damaged unless every digest holds, and the tables say what the records do."""
    manifest = require_manifest(folder)
    if findings := list(_files(folder, manifest)):
        raise Damaged(folder, findings)
    tasks = []
    for entry in manifest.tasks:
        try:
            tasks.append(_task(folder, manifest, entry))
        except _MALFORMED as fault:
            cause = str(fault) if type(fault) is ValueError else _ANOTHER_RECORD
            findings.append(damage(entry.evidence, cause))
    edition = Release(manifest, tuple(tasks), folder)
    if findings := findings or [*_tables(folder, edition), *_card(folder, manifest)]:
        raise Damaged(folder, findings)
    return edition


def unsound(edition: Release) -> Iterator[Finding]:
    """Tasks whose own evidence speaks against them."""
    for proven in edition.tasks:
        yield from (Finding(kind="unfit", location=proven.id, evidence=f"It {why}.") for why in unfit(proven))


def _files(folder: Path, manifest: Manifest) -> Iterator[Finding]:
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    # No digest covers the list of files, so the names are not taken from it.
    names = {CARD, *(TABLE, SOLVER_TABLE)[: manifest.format], *(entry.evidence for entry in manifest.tasks)}
    if names != manifest.files.keys():
        yield damage(MANIFEST, "lists other files than the release has")
    for name in sorted(found.keys() | names):
        path, wanted = found.get(name), manifest.files.get(name) if name in names else None
        if path is None:
            yield damage(name, "was removed")
        elif path.is_symlink() or not (path.is_file() or (path.is_dir() and not wanted)):
            yield damage(name, "is not a plain file")
        elif wanted is None:
            if path.is_file() and name != MANIFEST:
                yield damage(name, "was added")
        elif path.stat().st_size != wanted.size or listed(path) != wanted:
            yield damage(name, "was changed")


def _task(folder: Path, manifest: Manifest, entry: TaskEntry) -> ValidTask:
    record = json.loads((folder / entry.evidence).read_bytes())
    if digest_of(record) != entry.digest or (manifest.format > 1 and stable_digest(record) != entry.stable):
        raise ValueError(_ANOTHER_RECORD)
    check_format(record["format"], folder / entry.evidence)
    proven = ValidTask.model_validate(record)
    task, stack = proven, proven.snapshot.stack
    # These become paths on the machine of whoever has the release.
    names = stack.base.digest, *(layer.digest for layer in stack.layers)
    if not (re.fullmatch(r"\w[\w.+-]*", task.id) and all(re.fullmatch("[0-9a-f]{64}", name) for name in names)):
        raise ValueError("has an id or a digest that cannot name a file")
    said: list[tuple[object, object]] = [
        (entry.id, task.id),
        (entry.first_public_at, task.change.first_public_at),
        (entry.snapshot, stack.digest),
        (entry.image, task.image),
    ]
    if manifest.format > 1:
        base = manifest.bases.get(stack.base.digest)
        said += [(entry.content, content_digest(proven)), (entry.image_digest, base and image_of(stack, base).digest)]
    if any(claimed != found for claimed, found in said):
        raise ValueError(_ANOTHER_RECORD)
    return proven


def _tables(folder: Path, edition: Release) -> Iterator[Finding]:
    manifest = edition.manifest
    visible = {column.name for column in SOLVER_COLUMNS}

    def agrees(name: str, found: dict[str, Any] | None, entry: TaskEntry | None) -> bool:
        if found is None or entry is None:
            return False
        wanted = row(edition.by_id[entry.id], edition)
        is_named = digest_of(found) == entry.row if name == TABLE else found.keys() == visible
        is_named &= name != TABLE or manifest.format == 1 or found.keys() == wanted.keys()
        return is_named and digest_of(found) == digest_of({key: wanted.get(key) for key in found})

    for name in (TABLE, SOLVER_TABLE)[: manifest.format]:
        try:
            if not all(agrees(name, *pair) for pair in zip_longest(read_table(folder / name), manifest.tasks)):
                yield damage(name, "is not what the records give")
        except (OSError, ValueError):
            yield damage(name, "is not what the records give")


def _card(folder: Path, manifest: Manifest) -> Iterator[Finding]:
    """Its header decides what `datasets` loads. And it is the witness for the one key that no digest covers."""
    text = (folder / CARD).read_bytes()
    try:
        top = yaml.safe_load(text.partition(b"\n---\n")[0])
        is_right = top.keys() == {"pretty_name", "tags", "configs"} and top["configs"] == configurations(manifest)
    except (yaml.YAMLError, *_MALFORMED):
        is_right = False
    if not is_right:
        yield damage(CARD, "has a header that loads other data")
    stated = re.search(rb"^\| Snapshots \| `(.*)` \|$", text, re.MULTILINE)
    if manifest.registry != (stated[1].decode(errors="replace") if stated else None):
        yield damage(MANIFEST, "names another registry than the card")
