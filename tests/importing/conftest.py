import pytest

from tests.support.project import Project
from tests.trees.conftest import cache, server  # noqa: F401


@pytest.fixture
def toy(tmp_path, sm12x, server):  # noqa: F811
    """The index is a local one, and empty until a test publishes there."""
    return Project(tmp_path, sm12x)
