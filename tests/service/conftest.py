import pytest
from support.model_server import ModelServer
from support.service import MODEL, PRICE, Server


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    with ModelServer() as models:
        flags = ["--engine", "inline", "--model", MODEL, "--base-url", models.url, *PRICE]
        with Server(tmp_path_factory.mktemp("service"), *flags, "--max-upload-mb", 2) as server:
            server.models = models
            yield server


@pytest.fixture
def server(_shared):
    """One service for all the tests that need no flags of their own, with its `models`."""
    _shared.models.answer = None
    _shared.models.requests.clear()
    return _shared
