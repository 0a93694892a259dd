"""Encoding never holds a table of descriptors x components or atoms."""

import subprocess
import sys

import pytest

# 100,000 descriptors x 512 blocks would take 205 MB as float32.
SCRIPT = """
import re
from pathlib import Path
import numpy as np
import fishercore as fc

def peak_mb():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

X = np.random.default_rng(0).standard_normal((100_000, 32), dtype=np.float32)
rows, half = X[:512], X[:256]
gmm = fc.GMM(np.full(512, 1 / 512), rows / 4, np.ones((512, 32)))
codebook, dictionary = fc.Codebook(rows), fc.Dictionary(rows, k=8)
coder = fc.SupervisedCoder(half, np.zeros(256))
hybrid = fc.HybridDictionary(half, rows[256:], coder, k1=5, k2=3)
for encode, model, options in [
    (fc.fisher_encode, gmm, {}),
    (fc.fisher_encode, gmm, {"top_k": 5}),
    (fc.vlad_encode, codebook, {}),
    (fc.bow_encode, codebook, {"top_k": 5}),
    (fc.scfvc_encode, dictionary, {}),
    (fc.hscfvc_encode, hybrid, {}),
    (fc.supc_encode, coder, {}),
]:
    encode(X[:10], model, **options)
    before = peak_mb()
    encode(X, model, n_threads=2, **options)
    assert peak_mb() - before < 40, (encode.__name__, options, peak_mb() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_long_set_needs_little_memory():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
