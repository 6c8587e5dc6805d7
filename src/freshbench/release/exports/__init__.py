"""Exporters, which write tasks in the formats of other tools. Each has `export` and `NOT_KEPT`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from freshbench.host.shipped import scripts_digest
from freshbench.model.record import digest_of
from freshbench.model.task import ValidTask
from freshbench.release.card import escape_markdown
from freshbench.release.manifest import Release, installed_grader


@dataclass(frozen=True)
class ExportInput:
    release: Release
    tasks: Sequence[ValidTask]
    images: Mapping[str, str]
    """Image names by task id."""

    @cached_property
    def digest(self) -> str:
        return self.release.digest_of_tasks(self.tasks)

    def readme(self, usage: str, not_kept: Sequence[str]) -> str:
        """`not_kept` lists the guarantees of freshbench that the other harness does not keep."""
        paragraphs = [
            f"# freshbench {escape_markdown(self.release.manifest.version)}",
            self.release.canary,
            f"Tasks: {len(self.tasks)}, with the digest `{self.digest}`. Grader: `{exported_grader()}`, which is "
            f"`{installed_grader()[:16]}` together with the scripts that run it in this harness. "
            "Quote both digests with a score. The code stays under its repositories' licences.",
            usage,
            "## Guarantees that this harness does not keep",
            "\n".join(f"- {line}" for line in not_kept),
        ]
        return "\n\n".join(paragraphs) + "\n"


def exported_grader() -> str:
    """The digest of the grader together with the scripts that run it in another harness."""
    return digest_of(installed_grader(), scripts_digest("exported"))
