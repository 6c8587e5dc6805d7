import os

import pytest

from freshbench.release.integrity import open_release
from freshbench.release.publisher import PublishOptions, publish

# Read when `datasets` is first imported.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")


@pytest.fixture
def load(tmp_path):
    from datasets import load_dataset

    return lambda release, **options: load_dataset(str(release.path), cache_dir=str(tmp_path / "cache"), **options)


@pytest.fixture
def issue(tmp_path):
    """Publishes the next release of one benchmark, and reads it back."""

    def next_release(version, tasks, *, new_anchor=False, retirements=(), **policy):
        options = PublishOptions(policy, new_anchor, {entry.id: entry for entry in retirements}, secret="secret")
        return open_release(publish(tasks, version, tmp_path / "releases", options).path)

    return next_release
