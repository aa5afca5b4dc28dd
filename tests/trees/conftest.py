import pytest

from sm12x_patcher.system import web
from tests.support import toy_releases as toy
from tests.support.folders import write
from tests.support.server import Server


@pytest.fixture
def toy_set(tmp_path):
    return write(tmp_path / "set", toy.recipes())


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SM12X_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(cache, monkeypatch):
    """An empty index, which is the default one while the test runs."""
    server = Server()
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
    monkeypatch.setenv("GITHUB_API_URL", server.url)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(web, "PAUSES", (0, 0, 0))
    yield server
    server.stop()


@pytest.fixture
def run(sm12x, toy_set, server):
    """Runs a command with the toy set."""
    return lambda *args, **settings: sm12x(*args, "--set", toy_set, **settings)
