"""Tasks in the formats of other tools."""

from collections.abc import Callable
from pathlib import Path

from freshbench.release.exports import harbor, hf, swebench
from freshbench.release.exports.cargo import Cargo

Exporter = Callable[[Cargo, Path], None]
"""Fills an empty folder."""

EXPORTERS: dict[str, tuple[Exporter, tuple[str, ...]]] = {
    "hf": (hf.export, hf.NOT_KEPT),
    "swebench": (swebench.export, swebench.NOT_KEPT),
    "harbor": (harbor.export, harbor.NOT_KEPT),
}
"""Each with the guarantees that its harness does not keep."""

__all__ = ["EXPORTERS", "Cargo"]
