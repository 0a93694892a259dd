from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--data", metavar="DIR", help="a folder of real data, for the tests that use it"
    )
    parser.addoption("--download", action="store_true", help="run tests that fetch models")


@pytest.fixture(scope="session")
def data(request):
    """The folder of real images and descriptors."""
    folder = request.config.getoption("--data")
    if folder is None:
        pytest.skip("needs --data DIR")
    return Path(folder)


@pytest.fixture
def eight_cores(monkeypatch):
    """Lets a call really run as many threads as it asks for, on a smaller machine too."""
    monkeypatch.setenv("FISHERCORE_CORES", "8")
