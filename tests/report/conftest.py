import pytest
from support import build, record


@pytest.fixture(scope="session")
def stepped(tmp_path_factory):
    """Steps through a region of a program in fixtures/report, once for all tests."""
    recordings = {}

    def step(source, *flags, region="serve"):
        key = (source, flags, region)
        if key not in recordings:
            output = tmp_path_factory.mktemp("step") / "step.data"
            recordings[key] = record(output, build(f"report/{source}", *flags),
                                     options=["--region", region])
        return recordings[key]

    return step


@pytest.fixture(scope="session")
def tree(stepped):
    return stepped("tree.c", "-O0")
