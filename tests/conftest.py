import os
import signal

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from freshbench.pipeline.clean import clean
from freshbench.store import Workspace
from support.history import Project
from support.quarters import replay
from support.repos import Repo
from support.sandboxes import Bench

os.environ["FRESHBENCH_NO_REMOTE"] = "1"
for name in ("FRESHBENCH_WORKSPACE", "PREFECT_API_URL"):
    os.environ.pop(name, None)
# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis also draws the constants of every imported module, so examples would depend on which tests ran before.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", lambda: providers._local_constants)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def workspace(tmp_path):
    made = Workspace.create(tmp_path / "workspace")
    yield made
    if made.layers.exists():
        clean(made, all_images=True)


@pytest.fixture(scope="session")
def shared_workspace(tmp_path_factory):
    made = Workspace.create(tmp_path_factory.mktemp("shared"))
    yield made
    clean(made, all_images=True)


@pytest.fixture(scope="session")
def quarters(tmp_path_factory):
    made = replay(tmp_path_factory.mktemp("quarters"))
    yield made
    clean(Workspace.open(made.root), all_images=True)


@pytest.fixture(scope="session")
def local(shared_workspace):
    return Bench(shared_workspace, "local")


@pytest.fixture(scope="session")
def docker(shared_workspace):
    return Bench(shared_workspace, "docker")


@pytest.fixture(scope="session", params=["local", "docker"])
def either(request):
    return request.getfixturevalue(request.param)
