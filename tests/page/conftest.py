"""One browser for all the tests of the page."""

import pytest

from page.browser import Browser, what_is_missing


@pytest.fixture(scope="session")
def chromium():
    if what_is_missing():
        pytest.skip(what_is_missing())
    with Browser() as started:
        yield started


@pytest.fixture
def browser(chromium):
    """Fails a test whose page logs an error, opens a dialog or asks for anything else."""
    chromium("takeProblems")
    yield chromium
    assert chromium("takeProblems") == []
