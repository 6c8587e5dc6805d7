import os
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from freshbench.pipeline.clean import clean
from freshbench.pipeline.executors.prefect_server import prefect_server, silence_prefect
from freshbench.store import Workspace
from support.history import Project
from support.quarters import shared_replay
from support.repos import Repo
from support.sandboxes import Bench

os.environ["FRESHBENCH_NO_REMOTE"] = "1"
os.environ.pop("FRESHBENCH_WORKSPACE", None)
# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis also draws the constants of every imported module, so examples would depend on which tests ran before.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", lambda: providers._local_constants)


def pytest_configure(config):
    """All builds report to one real Prefect server, because each start of a workspace's own takes seconds."""
    if hasattr(config, "workerinput"):
        return
    stack = ExitStack()
    config.add_cleanup(stack.close)
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    silence_prefect()
    os.environ.pop("PREFECT_API_URL", None)
    os.environ.setdefault("PREFECT_HOME", str(home))
    if _may_run_builds(config):
        server = stack.enter_context(prefect_server(home))
        os.environ["PREFECT_API_URL"] = f"{server.url}/api"
        os.environ["PREFECT_API_AUTH_STRING"] = server.password


def _may_run_builds(config):
    """Collection would tell, but too late: it imports Prefect, which reads the server's address only then."""
    paths = [Path(argument.partition("::")[0]) for argument in config.args]
    files = (file for path in paths for file in ([path] if path.is_file() else path.rglob("test_*.py")))
    return config.option.markexpr != "not builds" and any(b"mark.builds" in file.read_bytes() for file in files)


@pytest.fixture
def own_prefect_server(monkeypatch):
    """Builds start their workspace's own server, as they do for a user."""
    for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_HOME"):
        monkeypatch.delenv(name, raising=False)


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
    made = shared_replay(tmp_path_factory)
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
