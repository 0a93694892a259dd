"""The speed comparisons' options and closing table. docs/performance.md gives the method."""

from pathlib import Path
from tempfile import TemporaryDirectory

import environment
import harness
import pytest
import report

environment.prepare()
_results = []


def pytest_addoption(parser):
    add = parser.getgroup("speed comparisons").addoption
    add("--data", type=Path, help="folder with descriptors/ and caltech101/ (default: generated)")
    add("--grid", action="store_true", help="run the grid in place of the headline comparisons")
    add("--jobs", action="store_true", help="run whole jobs instead; they download three networks")
    add("--commands", action="store_true", help="run whole commands instead; needs --data")
    add("--seed", type=int, default=0, help="seed of the grid's randomly drawn shapes")
    add("--report", type=Path, help="write the table to this Markdown file, and a .png beside it")


def pytest_configure(config):
    config.option.benchmark_quiet = True  # its own table would hold our times only
    # The iteration counts are fixed on purpose.
    config.addinivalue_line("filterwarnings", "ignore::sklearn.exceptions.ConvergenceWarning")
    data = config.getoption("data")
    if data and not (data / "descriptors").is_dir():
        raise pytest.UsageError(f"--data: {data} has no descriptors/ folder")


def pytest_collection_modifyitems(config, items):
    suites = {"test_grid.py": "grid", "test_jobs.py": "jobs", "test_commands.py": "commands"}
    chosen = {name for name in suites.values() if config.getoption(name)} or {None}
    items[:] = [item for item in items if suites.get(item.path.name) in chosen]


@pytest.fixture(scope="session")
def workloads(pytestconfig):
    from workloads import Workloads

    with TemporaryDirectory() as scratch:
        yield Workloads(pytestconfig.getoption("data"), Path(scratch))


@pytest.fixture
def compare(benchmark):
    """Time a case for the closing table. A wrong output fails the test; a missed target doesn't."""

    def compare(name, case, targets, threads=2, kind="", once=False):
        result = harness.run(benchmark, name, case, targets, threads, once)
        result.kind = kind
        _results.append(result)

    return compare


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if not _results:
        return
    data = "real data where the shape allows" if config.getoption("data") else "generated data"
    grid = config.getoption("grid")
    seed = f"; seed {config.getoption('seed')}" if grid else ""
    text = report.markdown(_results, f"{environment.describe()}; {data}{seed}", grid)
    terminalreporter.section("speed against the targets")
    terminalreporter.write(text)
    if path := config.getoption("report"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        report.chart(_results, path.with_suffix(".png"))
