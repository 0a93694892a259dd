"""The kernel tests again, on each instruction set that this run does not use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fishercore as fc

OTHERS = [isa for isa in fc.info()["available_isas"] if isa != fc.info()["isa"]]


@pytest.mark.parametrize("isa", OTHERS)
def test_kernels(isa):
    script = (
        f"import fishercore, pytest, sys; assert fishercore.info()['isa'] == {isa!r};"
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    tests = Path(__file__).with_name("exactness")
    run = subprocess.run(
        [sys.executable, "-c", script, "-q", "-p", "no:cacheprovider", tests],
        env=os.environ | {"FISHERCORE_ISA": isa},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
