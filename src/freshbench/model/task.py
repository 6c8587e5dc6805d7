"""The record of a change. Its class says how far the change has come:

    Task            a change that landed in the window
    CandidateTask   it was split into a fix and hidden tests
    SealedTask      its base commit has a snapshot
    ValidTask       the hidden tests fail without the fix and pass with it

A task of any class can be rejected. `model/decide_status.py` gives the status.
"""

from datetime import datetime
from typing import Annotated, Any, Self, TypeVar, cast

from pydantic import Discriminator, Tag, TypeAdapter

from freshbench.model.audit import Audit
from freshbench.model.change import Candidate, Change, Member, Profile, TaskKind
from freshbench.model.dates import Gate, PublicDate
from freshbench.model.errors import Rejection
from freshbench.model.examples import HeldOutChecks, Symptoms
from freshbench.model.languages import PYTHON, language_of_change
from freshbench.model.record import Instant, Record, digest_of, omitted_if_empty
from freshbench.model.review_decision import Decision
from freshbench.model.screening import COPIED, FLAGGED, CorpusScreening, NearDuplicate, Screening
from freshbench.model.snapshot import Snapshot
from freshbench.model.statement import Fairness, Passage, ReviewFlag
from freshbench.model.status import Reason, Status
from freshbench.model.tracker import Tracking
from freshbench.model.validation import CheatSuiteResult, MutationScore, OverspecificityCheck, Validation

UNFINISHED = "unfinished"
"""The reason that a task has from when it is mined until its last check ends."""

T = TypeVar("T", bound="Task")


class Task(Record):
    id: str
    repo: str
    change: Change
    cutoff: Instant
    """The end of the cutoff period that the change was compared with."""
    status: Status = Status.ERROR
    reason: str | None = UNFINISHED
    detail: str = ""
    log: str = ""
    gate: Gate = Gate()
    tracking: Tracking = Tracking()

    @property
    def kind(self) -> TaskKind:
        if self.change.is_speedup:
            return "speedup"
        return "series" if self.change.combines else "change"

    @property
    def language(self) -> str | None:
        """None until the change is split. It is computed, so that records of every age have one."""
        return None

    @property
    def gated_at(self) -> datetime:
        """The date that is compared with the cutoff."""
        return self.change.solution_public_at if self.gate.on == "solution" else self.change.first_public_at

    def is_fresh(self, cutoff: datetime) -> bool:
        return self.gated_at >= cutoff + self.gate.margin

    @property
    def has_only_an_old_issue(self) -> bool:
        """Whether it is a candidate that is too old, and that `gate_on = "solution"` would admit."""
        is_solution_fresh = self.change.solution_public_at >= self.cutoff + self.gate.margin
        return isinstance(self, CandidateTask) and is_solution_fresh and not self.is_fresh(self.cutoff)

    def bounded_by_issue_numbers(self) -> Self:
        """Adds a date for each unread issue whose number shows that it is older than all other known dates."""
        unread = self.tracking.unread
        bounds = [PublicDate.by_number(f"issue {issue.ref}", issue.opened_by) for issue in unread if issue.opened_by]
        return self.updated(change=self.change.with_earlier_dates(bounds))

    @property
    def unfinished(self) -> bool:
        return self.reason == UNFINISHED

    @property
    def failed(self) -> bool:
        return self.status == Status.ERROR and not self.unfinished

    def reopened(self) -> Self:
        return self.updated(status=Status.ERROR, reason=UNFINISHED, detail="", log="")

    def rejected(self, rejection: Rejection) -> Self:
        return self.updated(
            status=Status.REJECTED, reason=rejection.reason.value, detail=rejection.detail, log=rejection.log
        )

    def updated(self, **fields: object) -> Self:
        unknown = fields.keys() - type(self).model_fields.keys()
        if unknown:
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}.")
        return self.model_copy(update=fields)

    def with_candidate(self, candidate: Candidate) -> "CandidateTask":
        return self._as(CandidateTask, candidate=candidate)

    def without_candidate(self) -> "Task":
        return self._as(Task)

    def as_json(self) -> dict[str, Any]:
        """The documented JSON form. It has the same keys for every class, with null for a stage that did not run."""
        later = {
            name: None if field.is_required() else field.default
            for name, field in ValidTask.model_fields.items()
            if field.exclude_if is None
        }
        return later | self.model_dump(mode="json")

    def _as(self, kind: type[T], **fields: object) -> T:
        values = {name: value for name, value in {**dict(self), **fields}.items() if name in kind.model_fields}
        return cast(T, kind.model_construct(**values))


class CandidateTask(Task):
    """A check that is None has not run."""

    candidate: Candidate
    passages: tuple[Passage, ...] = ()
    """The issues, messages and changelog entries from which the problem statement is written."""
    profile: Profile | None = None
    screening: Screening | None = None
    """Against the repository's own history."""
    corpus_screening: CorpusScreening | None = omitted_if_empty(None)
    release_screening: CorpusScreening | None = omitted_if_empty(None)
    """Against the releases that existed when the change was first mined."""
    inputs: str | None = None
    """The digest of all that sealing and validation depended on, once they have a result."""
    fairness: Fairness | None = None
    """The checks of the problem statement."""
    decision: Decision | None = None
    min_sensitivity: float = 0
    """The lowest mutation score that is accepted without review."""
    members: tuple[Member, ...] = omitted_if_empty(())
    """For a series, its changes to the source, oldest first."""

    @property
    def separately_checked(self) -> tuple[Member, ...]:
        """The members that are searched for on their own. A lone member is the series itself."""
        return self.members if len(self.members) > 1 else ()

    def narrowed_to(self, member: Member) -> "CandidateTask":
        """For the checks that look at each member of a series on its own, where the others cannot dilute it."""
        return self._as(CandidateTask, **dict(member), members=())

    @property
    def language(self) -> str:
        candidate = self.candidate
        if candidate.layout.ecosystem is None and self._is_python:
            return PYTHON
        return language_of_change(candidate.layout.ecosystem, candidate.source_files, candidate.test_files)

    @property
    def _is_python(self) -> bool:
        """A layout names neither Python nor a recipe's image, and only a snapshot tells them apart for certain."""
        return any(path.endswith(".py") for path in self.candidate.changed_code)

    @property
    def is_in_a_corpus(self) -> bool:
        """`gate_on = "solution"` admits old issues, so with it a statement in a corpus only holds the task."""
        parts = self.corpus_screening.parts if self.corpus_screening else {}
        judged = (verdict for part, verdict in parts.items() if part != "statement" or self.gate.on != "solution")
        return any(verdict in COPIED for verdict in judged)

    @property
    def repeats_a_release(self) -> bool:
        """Only the fix counts. Two fixes may share an issue or a test, so those only hold the task."""
        return bool(self.release_screening and self.release_screening.parts["fix"] in COPIED)

    def with_snapshot(self, snapshot: Snapshot) -> "SealedTask":
        return self._as(SealedTask, snapshot=snapshot)


class SealedTask(CandidateTask):
    snapshot: Snapshot
    audit: Audit | None = None

    @property
    def _is_python(self) -> bool:
        return not self.snapshot.tests.junit

    def with_validation(self, validation: Validation) -> "ValidTask":
        return self._as(ValidTask, validation=validation)


class ValidTask(SealedTask):
    validation: Validation
    image: str | None = None
    """The snapshot's name in Docker."""
    battery: CheatSuiteResult | None = None
    strictness: OverspecificityCheck | None = None
    sensitivity: MutationScore | None = None
    near_duplicate: NearDuplicate | None = None
    symptoms: Symptoms | None = omitted_if_empty(None)
    held_out: HeldOutChecks | None = omitted_if_empty(None)

    def without_validation(self) -> SealedTask:
        return self._as(SealedTask)

    @property
    def whole_validation(self) -> Validation:
        """Includes any tests that were dropped as over-specific. The problem statement is written for these."""
        return (self.strictness and self.strictness.before_drop) or self.validation

    @property
    def has_unchecked_statement(self) -> bool:
        """Whether the statement changed after the tests were checked for over-specificity."""
        return bool(self.strictness and not self.strictness.holds_for(self.candidate.statement))

    @property
    def own_flags(self) -> list[ReviewFlag]:
        """The review flags from the corpora, the statement and the checks of the tests."""
        return [
            *self._corpus_flags,
            *(self.fairness.doubts if self.fairness else ()),
            *(self.strictness.flags(self.candidate.statement) if self.strictness else ()),
            *self._mutation_flags,
            *self.validation.flags(),
        ]

    @property
    def _mutation_flags(self) -> list[ReviewFlag]:
        return list(self.sensitivity.flags(self.min_sensitivity)) if self.sensitivity else []

    @property
    def _corpus_flags(self) -> list[ReviewFlag]:
        return [
            ReviewFlag(reason=Reason.OVERLAP_REVIEW, detail=found.detail, evidence=found.matches[0].excerpt)
            for found in (self.corpus_screening, self.release_screening)
            if found and found.verdict in FLAGGED
        ]

    @property
    def under_review(self) -> str:
        """A digest of what a maintainer approves: the statement, its flags, a low score and any text in a corpus."""
        flags = [*(self.fairness.doubts if self.fairness else ()), *self._mutation_flags, *self.validation.flags()]
        seen = [flag.identity or flag.detail for flag in flags]
        seen += [flag.evidence for flag in self._corpus_flags]
        return digest_of(self.candidate.statement, seen)[:16]

    def is_lifted(self, flag: ReviewFlag) -> bool:
        if self.decision is None:
            return False
        # History before the cutoff stays as it was approved, but a corpus may be new.
        is_unseen = flag in self._corpus_flags and self.decision.seen not in (None, self.under_review)
        return not is_unseen and self.decision.lifts(flag, self.under_review)

    def without_corpus_text(self) -> Self:
        """For a release, because a corpus may be private. An approval of the quoted text still holds."""
        if self.corpus_screening is None:
            return self
        task = self.updated(corpus_screening=self.corpus_screening.without_excerpts())
        if self.decision and self.decision.seen == self.under_review:
            return task.updated(decision=self.decision.model_copy(update={"seen": task.under_review}))
        return task


_CLASSES = {"validation": ValidTask, "snapshot": SealedTask, "candidate": CandidateTask, "change": Task}


def _furthest_stage(record: Any) -> str | None:
    fields = dict(record) if isinstance(record, dict | Task) else {}
    return next((stage for stage in _CLASSES if fields.get(stage) is not None), None)


AnyTask = Annotated[
    Annotated[ValidTask, Tag("validation")]
    | Annotated[SealedTask, Tag("snapshot")]
    | Annotated[CandidateTask, Tag("candidate")]
    | Annotated[Task, Tag("change")],
    Discriminator(_furthest_stage, custom_error_type="task", custom_error_message="It is not a task's record"),
]
"""For reading and writing JSON. A field of type `Task` would lose the fields of the later stages."""

parse_task = TypeAdapter[Task](AnyTask).validate_python
