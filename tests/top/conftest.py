import subprocess

import pytest
from support import build


@pytest.fixture(scope="session")
def service():
    return build("top/service.c", "-O2")


@pytest.fixture
def running(service):
    process = subprocess.Popen([service], stdout=subprocess.PIPE)
    process.stdout.readline()
    yield process
    process.kill()
    process.communicate()
