"""The Python blocks of the README and the docs run, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\s*)?```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MISSING_EXTRA = 77
# With no main file, the workers that a page spawns do not run the page again.
RUNNER = f"""
import sys
try:
    exec(compile(sys.stdin.buffer.read(), sys.argv[1], "exec"))
except ImportError as error:
    name = getattr(error.__cause__, "name", None) or error.name or ""
    if name.split(".")[0] not in ("torch", "transformers", "dask", "distributed", "faiss"):
        raise
    sys.exit({MISSING_EXTRA})
"""


def read(page):
    return page.read_text(encoding="utf-8")


def program(page):
    """The page's blocks on their own line numbers, so that a traceback points into the page."""
    text, source = read(page), ""
    for block in BLOCK.finditer(text):
        if not block[1]:
            source += "\n" * (text.count("\n", 0, block.start(2)) - source.count("\n")) + block[2]
    return source


def write_photos(folder):
    """Three classes of noisy stripes, told apart by their direction."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:72, :72]
    for name, ramp in {"across": y, "slanted": x + y, "upright": x}.items():
        (folder / name).mkdir(parents=True)
        for i in range(8):
            levels = 128 + 60 * np.sin(ramp / rng.uniform(1.5, 4)) + rng.uniform(-60, 60, x.shape)
            Image.fromarray(levels.astype(np.uint8)).save(folder / name / f"{i}.png")


@pytest.mark.parametrize("page", list(filter(program, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path):
    write_photos(tmp_path / "photos")
    run = subprocess.run(
        [sys.executable, "-c", RUNNER, page],
        input=program(page).encode(),
        cwd=tmp_path,
        capture_output=True,
    )
    if run.returncode == MISSING_EXTRA:
        pytest.skip("the rest of the page needs an extra that is not installed")
    assert run.returncode == 0, run.stderr.decode(errors="replace")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", read(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
