"""What a release holds, and the digest that names it."""

import json
from collections.abc import Sequence

from pydantic import BaseModel, Field

from freshbench.model.funnel import Funnel
from freshbench.model.record import Instant, Value, digest_of
from freshbench.release.gates import Proven
from freshbench.release.table import row

RELEASE_FORMAT = 1
MANIFEST, CARD, SPLIT = "manifest.json", "README.md", "test"
TABLE = f"data/{SPLIT}.parquet"


class TaskEntry(Value):
    id: str
    repo: str
    first_public_at: Instant
    digest: str
    """Of the whole record, as `evidence` holds it."""
    row: str
    """The digest of its row in the table."""
    evidence: str
    snapshot: str
    image: str | None
    grader: str


class FileEntry(Value):
    sha256: str
    size: int


class Manifest(Value):
    format: int = RELEASE_FORMAT
    version: str
    digest: str = ""
    cutoff: Instant
    """The earliest among the tasks' cutoffs: the one that holds for them all."""
    funnel: Funnel
    graders: tuple[str, ...]
    tasks: tuple[TaskEntry, ...]
    splits: dict[str, tuple[str, ...]]
    """Task ids, so that a task is stored once however many sets it is in."""
    files: dict[str, FileEntry] = Field(default_factory=dict)
    """Every file but the manifest itself."""

    def content_digest(self) -> str:
        """`files` is left out: the card quotes this digest, and Parquet's bytes vary with its writer."""
        return digest_of(self.model_dump(mode="json", exclude={"digest", "files"}))


def describe(tasks: Sequence[Proven], version: str, funnel: Funnel) -> Manifest:
    """All but `files`, which are written from it."""
    manifest = Manifest(
        version=version,
        cutoff=min(proven.task.cutoff for proven in tasks),
        funnel=funnel,
        graders=tuple(sorted({proven.validation.grader for proven in tasks})),
        tasks=tuple(_entry(proven) for proven in tasks),
        splits={SPLIT: tuple(proven.task.id for proven in tasks)},
    )
    return manifest.model_copy(update={"digest": manifest.content_digest()})


def as_json(record: BaseModel) -> bytes:
    """Equal records give equal bytes, in whatever order their dictionaries were filled."""
    return json.dumps(record.model_dump(mode="json"), indent=1, sort_keys=True).encode() + b"\n"


def _entry(proven: Proven) -> TaskEntry:
    task = proven.task
    return TaskEntry(
        id=task.id,
        repo=task.repo,
        first_public_at=task.change.first_public_at,
        digest=digest_of(task),
        row=digest_of(row(proven)),
        evidence=f"evidence/{task.id}.json",
        snapshot=proven.snapshot.stack.digest,
        image=task.image,
        grader=proven.validation.grader,
    )
