"""What an exporter is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from freshbench.model.task import ValidTask
from freshbench.release.edition import Release
from freshbench.release.identity import exported_grader, installed_grader, list_digest
from freshbench.release.markdown import literal


@dataclass(frozen=True)
class Cargo:
    edition: Release
    tasks: Sequence[ValidTask]
    images: Mapping[str, str]
    """By task id."""

    @property
    def digest(self) -> str:
        return list_digest(self.edition.contents[proven.id] for proven in self.tasks)

    def about(self, usage: str, not_kept: Sequence[str]) -> str:
        """The text of a README."""
        manifest = self.edition.manifest
        paragraphs = [
            f"# freshbench {literal(manifest.version)}",
            self.edition.canary,
            f"Tasks: {len(self.tasks)}, with the digest `{self.digest}`. Grader: `{exported_grader()}`, which is "
            f"`{installed_grader()[:16]}` together with what runs it in this harness. "
            "Quote the tasks and the grader with a score. The code stays under its repositories' licences.",
            usage,
            "## What this harness does not keep",
            "\n".join(f"- {line}" for line in not_kept),
        ]
        return "\n\n".join(paragraphs) + "\n"
