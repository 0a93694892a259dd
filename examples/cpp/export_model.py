"""Learn a small model and write it for encode.cpp, with one set and Python's vector for it.

Usage: python export_model.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import fishercore as fc

rng = np.random.default_rng(0)
labels = np.arange(40) % 4
sets = rng.normal(size=(40, 100, 48)) + rng.normal(size=(4, 1, 48))[labels]
model = fc.fit_hybrid_dictionary(sets, labels, n_discriminative=16, n_residual=16)

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
names = ["k1", "k2", "lam", "residual_weight", "l1_discriminative", "l1_residual"]
settings = [model.residual.shape[1], *(getattr(model, name) for name in names)]
(folder / "settings.txt").write_text(" ".join(map(str, settings)))
for name, array in {
    "discriminative": model.discriminative,
    "residual": model.residual,
    "weights": model.coder.weights,
    "bias": model.coder.bias,
    "descriptors": sets[0],
    "python": fc.hscfvc_encode(sets[0], model),
}.items():
    array.astype(np.float32).tofile(folder / f"{name}.f32")
