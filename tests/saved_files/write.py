"""Write one tiny file of each kind, from generated data, and what each must keep giving.

Run this once for each new format version, and keep the older folders: they stand for users' files.
"""

from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

import fishercore as fc
from fishercore.storage import FORMAT_VERSION

CODES = {
    "GMM": lambda X, model: fc.gmm_posteriors(X, model),
    "Codebook": lambda X, model: fc.vlad_encode(X, model, power=1, intra=False, l2=False),
    "Dictionary": lambda X, model: fc.matching_pursuit(X, model).toarray(),
    "SupervisedCoder": lambda X, model: fc.supc_encode(X, model, power=1, l2=False),
    "Subspace": lambda X, model: fc.second_order_encode(X, model, power=1, l2=False),
    "HybridDictionary": lambda X, model: fc.dual_matching_pursuit(X, model)[1].toarray(),
}


def placed(sets):
    return [fc.DescriptorSet(x, positions=x[:, :2], summary=x[0]) for x in sets]


def output(obj, inputs):
    """What a saved object computes, without relying on any function's defaults."""
    name = type(obj).__name__
    if name in CODES:
        return CODES[name](inputs["sets"][0], obj)
    if name == "DeepFeatures":
        return np.array([obj.model, obj.revision])
    if name in ("Pipeline", "LinearSVM"):
        return obj.decision_function(inputs["images"] if name == "Pipeline" else inputs["vectors"])
    if name == "VectorPCA":
        return obj.transform(inputs["vectors"])
    if name in ("AppendPositions", "ClassToken", "SpatialPyramid", "SetClassifier", "SetRegressor"):
        run = getattr(obj, "predict_proba", getattr(obj, "predict", obj.transform))
        return np.array(list(run(placed(inputs["sets"]))))
    return np.array(list(obj.transform(inputs["images" if name == "DenseSIFT" else "sets"][:2])))


def examples():
    """Return the inputs, and one object of each kind."""
    rng = np.random.default_rng(0)
    sets = rng.normal(size=(6, 16, 6)).astype(np.float32)
    images = rng.integers(0, 256, (6, 16, 16), dtype=np.uint8)
    y = np.array(["ash", "élan", "=oak"] * 2, dtype=object)
    encoders = [
        fc.FisherVector(3, top_k=2, parts=("weights", "means")),
        fc.VLAD(3, pooling="gmp"),
        fc.SCFVC(4, k=2, n_steps=5),
        fc.SupC(4, n_steps=5),
        fc.HSCFVC(3, 2, k1=1, k2=1, n_steps=5, coder_options={"n_steps": 5}),
        fc.SecondOrder(3),
        fc.LLC(5, top_k=2),
        fc.BagOfWords(4, top_k=2),
        fc.MeanPooling(),
    ]
    models = [encoder.fit(sets, y).model_ for encoder in encoders][:6]
    sift = fc.DenseSIFT(3, 3, scales=[1.0])
    pipeline = make_pipeline(sift, fc.DescriptorPCA(2), "passthrough", fc.VLAD(2), fc.LinearSVM())
    others = [
        fc.DescriptorPCA(3, whiten=True).fit(sets),
        fc.LinearSVM().fit(sets[:, 0], np.eye(6, 2, dtype=int)),
        fc.DeepFeatures("someone/network", revision="0123abc", sizes=(224, 448)),
        fc.VectorPCA(3, whiten=0.5).fit(sets[:, 0]),
        fc.AppendPositions().fit(sets),
        fc.ClassToken().fit(placed(sets)),
        fc.SpatialPyramid(fc.VLAD(2), (1, 2)).fit(placed(sets)),
        fc.SetClassifier().fit(placed(sets), y),
        fc.SetRegressor(["mean", fc.VLAD(2)]).fit(sets, sets[:, 0, 0]),
        sift,
        pipeline.fit(images, y),
    ]
    inputs = {"sets": sets, "images": images, "vectors": sets[:, 0]}
    return inputs, {type(obj).__name__: obj for obj in models + encoders + others}


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format{FORMAT_VERSION}")
    folder.mkdir()
    inputs, objects = examples()
    for name, obj in objects.items():
        fc.save(obj, folder / f"{name}.npz")
    outputs = {name: output(obj, inputs) for name, obj in objects.items()}
    np.savez_compressed(folder / "expected.npz", **inputs, **outputs)
