import pytest

from collector.stepping import fixture


@pytest.fixture
def data(tmp_path):
    return tmp_path / "t.data"


@pytest.fixture(scope="session")
def calls():
    return fixture("calls.c")


@pytest.fixture(scope="session")
def server():
    return fixture("server.c")
