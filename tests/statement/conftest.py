import pytest

from support.history import Project
from support.statements import Change, copy_of, start_library


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("library") / "project")
    start_library(project)
    return project


@pytest.fixture
def project(library, tmp_path):
    return copy_of(library, tmp_path)


@pytest.fixture
def change(project):
    return Change(project)
