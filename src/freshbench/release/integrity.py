"""Opens a release and checks its digests, and checks that each task's evidence supports its status."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from freshbench.model.audit import Finding
from freshbench.model.dates import show
from freshbench.model.decide_status import decide
from freshbench.model.errors import InputError, storable
from freshbench.model.record import digest_of
from freshbench.model.screening import FLAGGED
from freshbench.model.status import MEANINGS, Status
from freshbench.model.task import Task, ValidTask
from freshbench.release.card import configurations
from freshbench.release.manifest import (
    CARD,
    MANIFEST,
    RELEASE_FORMAT,
    TABLE,
    Manifest,
    Release,
    TaskEntry,
    as_json,
    is_version,
    release_digest,
)
from freshbench.release.parquet import TABLES, has_rows, table_row
from freshbench.sandbox.oci import Blob
from freshbench.store.files import check_format
from freshbench.store.migration import with_solution_date
from freshbench.store.shared_parts import with_shared_parts

MAX_MANIFEST_MB = 256
_MAX_FAULTS_SHOWN = 10
_SAFE_ID = re.compile(r"\w[\w.+-]*")
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class DamagedReleaseError(InputError):
    """The folder or bundle is not a complete, unchanged release."""

    def __init__(self, place: Path, findings: list[Finding]) -> None:
        more = f", and {len(findings) - 1} more faults" if len(findings) > 1 else ""
        super().__init__(
            f"{place} is not an intact release: {findings[0].location} {findings[0].evidence}{more}.",
            "Copy it again from where it was published, or move it away.",
        )
        self.findings = findings


def damage(location: str, evidence: str) -> Finding:
    return Finding(kind="damage", location=storable(location), evidence=evidence)


def file_entry(path: Path) -> Blob:
    with path.open("rb") as file:
        return Blob(sha256=hashlib.file_digest(file, "sha256").hexdigest(), size=path.stat().st_size)


def read_manifest(folder: Path) -> Manifest:
    """Checks only the manifest's own digest, which covers the JSON as stored and not as we parse it."""
    path = folder / MANIFEST
    if not path.is_file():
        raise DamagedReleaseError(folder, [damage(MANIFEST, "is missing")])
    if path.stat().st_size > MAX_MANIFEST_MB << 20:
        raise DamagedReleaseError(folder, [damage(MANIFEST, f"is over the limit of {MAX_MANIFEST_MB} MB")])
    text = path.read_bytes()
    with suppress(*_MALFORMED):
        stored = json.loads(text)
        number = stored["format"]
        cause = f"{folder} has release format {number}, and this freshbench reads only format {RELEASE_FORMAT}."
        if number > RELEASE_FORMAT:
            raise InputError(cause, "Upgrade freshbench.")
        if number == 1:
            raise InputError(cause, "Move that folder away, and publish its tasks again with `freshbench publish`.")
        manifest = Manifest.model_validate(stored)
        is_complete = stored.keys() >= {"files", "registry"} and is_version(manifest.version)
        if is_complete and as_json(stored) == text and manifest.digest == release_digest(stored):
            return with_shared_parts(manifest)
    raise DamagedReleaseError(folder, [damage(MANIFEST, "was changed")])


def open_release(folder: Path) -> Release:
    """Raises DamagedReleaseError unless every digest matches and the tables agree with the records."""
    manifest = read_manifest(folder)
    findings = list(_file_faults(folder, manifest))
    if findings:
        raise DamagedReleaseError(folder, findings)
    records = [_read_task(folder, manifest, entry) for entry in manifest.tasks]
    findings = [record for record in records if isinstance(record, Finding)]
    release = Release(manifest, tuple(record for record in records if isinstance(record, ValidTask)), folder)
    findings = findings or [*_table_faults(folder, release), *_card_faults(folder, manifest)]
    if findings:
        raise DamagedReleaseError(folder, findings)
    return release


def unfit_tasks(release: Release) -> Iterator[Finding]:
    """A finding for each published task whose own evidence speaks against it."""
    for task in release.tasks:
        for fault in _evidence_faults(task):
            yield Finding(kind="unfit", location=task.id, evidence=f"The task {fault}.")


def require_fit(tasks: Sequence[Task]) -> None:
    """A single unfit task with the status `accepted` stops the release, so that no task is dropped silently."""
    records = Counter(task.id for task in tasks)
    faults = [f"{task_id} has {count} records" for task_id, count in records.items() if count > 1]
    for task in sorted(tasks, key=lambda task: task.id):
        if task.status == Status.ACCEPTED:
            faults += [f"{task.id} {fault}" for fault in _new_task_faults(task)]
    if len(faults) > _MAX_FAULTS_SHOWN:
        faults[_MAX_FAULTS_SHOWN:] = [f"and {len(faults) - _MAX_FAULTS_SHOWN} more"]
    if faults:
        raise InputError(
            "\n  ".join(["Some accepted tasks are not fit to publish:", *faults]),
            "Run `freshbench build` again, and look at each with `freshbench show`.",
        )


def _new_task_faults(task: Task) -> list[str]:
    if not isinstance(task, ValidTask):
        return ["has no validation"]
    faults = list(_evidence_faults(task))
    if faults:
        return faults
    decided = decide(task)
    return [] if decided.status == Status.ACCEPTED else [f"is not ready. {decided.detail}"]


def _evidence_faults(task: ValidTask) -> Iterator[str]:
    """These apply to published tasks too. So a check that is missing or incomplete is no fault here: an earlier
    version of freshbench may not have required it.
    """
    # `decide` trusts the stages in these points.
    if not _SAFE_ID.fullmatch(task.id) or len(task.id.encode()) > 240:
        yield "has an id that cannot name a file"
    if task.change.landed_at < task.cutoff + task.gate.margin:
        yield f"landed on {show(task.change.landed_at)}, before its cutoff"
    if task.screening and task.screening.before < task.cutoff:
        yield f"was screened only up to {show(task.screening.before)}, before its cutoff"
    for check in task.snapshot.checks:
        if check.result == "failed":
            yield f"failed the check {check.name!r}"
    if task.audit and task.audit.digest != task.snapshot.stack.digest:
        yield "has the audit of another snapshot"
    if not (task.validation.speedup if task.kind == "speedup" else task.validation.fail_to_pass):
        yield "has no test that fails before the fix and passes after it"
    for screening in (task.screening, task.corpus_screening, task.release_screening):
        if screening and screening.verdict in FLAGGED and not screening.matches:
            yield f"overlaps other text ({screening.verdict}), and its record does not say where"
            return

    decided = decide(task.bounded_by_issue_numbers())
    if decided.status == Status.REJECTED and decided.reason:
        yield f"must be rejected as {decided.reason}: {MEANINGS[decided.reason]}"
    for flag in task.own_flags:
        if not task.is_lifted(flag):
            yield f"has a review flag that no maintainer has lifted ({flag.reason})"


def _file_faults(folder: Path, manifest: Manifest) -> Iterator[Finding]:
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    # No digest covers the manifest's list of files, so the names are not taken from that list.
    names = {CARD, *TABLES, *(entry.evidence for entry in manifest.tasks)}
    if names != manifest.files.keys():
        yield damage(MANIFEST, "lists other files than the release has")
    for name in sorted(found.keys() | names):
        path = found.get(name)
        expected = manifest.files.get(name) if name in names else None
        if path is None:
            yield damage(name, "was removed")
        elif path.is_symlink() or not (path.is_file() or (path.is_dir() and not expected)):
            yield damage(name, "is not a plain file")
        elif expected is None:
            if path.is_file() and name != MANIFEST:
                yield damage(name, "was added")
        elif path.stat().st_size != expected.size or file_entry(path) != expected:
            yield damage(name, "was changed")


def _read_task(folder: Path, manifest: Manifest, entry: TaskEntry) -> ValidTask | Finding:
    with suppress(*_MALFORMED):
        record = json.loads((folder / entry.evidence).read_bytes())
        check_format(record["format"], folder / entry.evidence)
        task = ValidTask.model_validate(with_solution_date(record))
        if task.screening is None:
            return damage(entry.evidence, "has no screening")
        stack = task.snapshot.stack
        # These become paths on the machine of whoever has the release.
        digests = stack.base.digest, *(layer.digest for layer in stack.layers)
        if not (_SAFE_ID.fullmatch(task.id) and all(re.fullmatch("[0-9a-f]{64}", digest) for digest in digests)):
            return damage(entry.evidence, "has an id or a digest that cannot name a file")
        if entry == TaskEntry.of(task, record, manifest.bases, entry.rechecked, entry.row):
            return with_shared_parts(task)
    return damage(entry.evidence, "is not the record that the manifest names")


def _table_faults(folder: Path, release: Release) -> Iterator[Finding]:
    rows = [table_row(task, release) for task in release.tasks]
    has_column = {"language": release.manifest.languages, "kind": release.manifest.kinds}
    for table, columns in TABLES.items():
        names = [column.name for column in columns if has_column.get(column.name, True)]
        expected = [digest_of({name: row[name] for name in names}) for row in rows]
        is_listed = table != TABLE or expected == [entry.row for entry in release.manifest.tasks]
        if not is_listed or not has_rows(folder / table, expected):
            yield damage(table, "is not what the records give")


def _card_faults(folder: Path, manifest: Manifest) -> Iterator[Finding]:
    """The card's header decides what `datasets` loads. The card also repeats `registry`, which no digest covers."""
    text = (folder / CARD).read_bytes()
    try:
        header = yaml.safe_load(text.partition(b"\n---\n")[0])
        has_known_keys = header.keys() == {"pretty_name", "tags", "configs"}
        is_intact = has_known_keys and header["configs"] == configurations(manifest)
    except (yaml.YAMLError, *_MALFORMED):
        is_intact = False
    if not is_intact:
        yield damage(CARD, "has a header that loads other data")
    stated = re.search(rb"^\| Snapshots \| `(.*)` \|$", text, re.MULTILINE)
    if manifest.registry != (stated[1].decode(errors="replace") if stated else None):
        yield damage(MANIFEST, "names another registry than the card")
