"""What a report may know about released tasks."""

from freshbench.evaluate.reading import Known
from freshbench.model.results import Facts
from freshbench.model.task import ValidTask
from freshbench.pipeline.release.select import Selection
from freshbench.release.edition import Release
from freshbench.release.slices import DIFFICULTIES


def facts_of(edition: Release, proven: ValidTask) -> Facts:
    task = edition.dated(proven)
    return Facts(
        repo=task.repo,
        first_public_at=task.change.first_public_at,
        sets=edition.sets[task.id] if edition.path else (),
        category=task.profile.category if task.profile else None,
        difficulty=DIFFICULTIES[task.profile.size.label] if task.profile else None,
        content=edition.contents[task.id],
        statement_bytes=len(proven.candidate.statement.encode(errors="replace")),
    )


def known_in(selection: Selection) -> dict[str, Known]:
    facts = {proven.id: (facts_of(selection.edition, proven), proven) for proven in selection.tasks}
    return {name: Known(**dict(own), statement=proven.candidate.statement) for name, (own, proven) in facts.items()}
