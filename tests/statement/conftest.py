import pytest

from support.statements import Change


@pytest.fixture
def change(project):
    return Change(project)
