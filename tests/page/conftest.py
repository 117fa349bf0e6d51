"""One browser for all the tests of the page."""

import pytest

from page.browser import Browser, missing_dependency


@pytest.fixture(scope="session")
def chromium():
    if missing_dependency():
        pytest.skip(missing_dependency())
    with Browser() as started:
        yield started


@pytest.fixture
def browser(chromium):
    """Fails a test whose page logs an error, opens a dialog or requests another resource."""
    chromium("takeProblems")
    yield chromium
    assert chromium("takeProblems") == []
