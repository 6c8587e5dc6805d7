import os

import pytest

from freshbench.release import publish
from freshbench.release.checking import open_release
from freshbench.release.drafting import Orders

# Read when `datasets` is first imported.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")


@pytest.fixture
def load(tmp_path):
    from datasets import load_dataset

    return lambda release, **options: load_dataset(str(release.path), cache_dir=str(tmp_path / "cache"), **options)


@pytest.fixture
def issue(tmp_path):
    """Publishes the next release of one benchmark, and reads it back."""

    def next_release(version, tasks, *, new_anchor=False, notices=(), **policy):
        orders = Orders(policy, new_anchor, {notice.id: notice for notice in notices}, secret="secret")
        return open_release(publish(tasks, version, tmp_path / "releases", orders).path)

    return next_release
