import os

import pytest
from hypothesis import settings

from support.repos import Repo

os.environ["FRESHBENCH_NO_REMOTE"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")
