"""A manifest together with its tasks."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from freshbench.model.lineage import SETS, SetName
from freshbench.model.task import Task, ValidTask
from freshbench.release.canary import new_canary
from freshbench.release.identity import content_digest
from freshbench.release.manifest import Manifest


@dataclass(frozen=True)
class Release:
    manifest: Manifest
    tasks: tuple[ValidTask, ...]
    """In the manifest's order."""
    path: Path | None = None
    """Its folder or bundle. None if it is not published."""

    @cached_property
    def by_id(self) -> dict[str, ValidTask]:
        return {proven.id: proven for proven in self.tasks}

    @cached_property
    def contents(self) -> dict[str, str]:
        return {name: content_digest(proven) for name, proven in self.by_id.items()}

    @cached_property
    def sets(self) -> dict[str, tuple[SetName, ...]]:
        members = {name: set(self.manifest.members(name)) for name in SETS}
        return {task_id: tuple(name for name in SETS if task_id in members[name]) for task_id in self.by_id}

    def dated(self, proven: ValidTask) -> ValidTask:
        """With the earliest dates that are known."""
        correction = self.manifest.corrected.get(proven.id)
        return correction.of(proven) if correction else proven

    @cached_property
    def canary(self) -> str:
        return self.manifest.canary or new_canary(self.by_id)


def record_of(task: Task, canary: str) -> dict[str, Any]:
    """What a file under evidence/ holds."""
    return {**task.model_dump(mode="json"), "canary": canary}
