import pytest

from tests.support.project import Project


@pytest.fixture
def toy(tmp_path, sm12x):
    return Project(tmp_path, sm12x)
