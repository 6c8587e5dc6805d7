# forward
# ruff: noqa
from freshbench.release.integrity import DamagedReleaseError as Damaged
from freshbench.release.integrity import read_manifest as require_manifest
from freshbench.release.integrity import open_release
from freshbench.release.integrity import unfit_tasks as unsound
