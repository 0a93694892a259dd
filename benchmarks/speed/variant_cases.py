"""Second order, LLC, the pyramid, and the encoders' slower options, each with its rival."""

from functools import partial

import careful
import careful_gmp
import numpy as np
from encoding_cases import Encoding, same_vectors
from environment import import_with_old_openblas
from harness import Case

import fishercore as fc


def second_order(workloads, count, rows, width):
    sets = workloads.rows(count * rows, width).reshape(count, rows, width)
    model = fc.fit_subspace(workloads.rows(5000, width, training=True))
    upper = np.triu_indices(len(model.axes))
    factors, axes = (
        np.where(upper[0] == upper[1], 1, 2**0.5).astype(np.float32),
        model.axes.T.copy(),
    )

    def numpy():
        y = (sets.reshape(-1, width) @ axes - model.origin @ axes).reshape(count, rows, -1)
        values, vectors = np.linalg.eigh(y.transpose(0, 2, 1) @ y)
        roots = np.sqrt(values + 0.01 * values.mean(axis=1, keepdims=True))
        flat = (vectors * roots[:, None] @ vectors.transpose(0, 2, 1))[:, *upper] * factors
        return flat / np.linalg.norm(flat, axis=1, keepdims=True)

    return Case(
        partial(fc.second_order_encode, sets, model), {"NumPy": lambda: numpy}, same_vectors
    )


def llc(workloads, rows, width, size, k=5):
    x, model = workloads.rows(rows, width), workloads.model(fc.Codebook, width, size)
    centers = model.centers
    halves = 0.5 * (centers**2).sum(axis=1)

    def numpy():
        costs = x @ -centers.T
        costs += halves
        near = np.empty((rows, k), int)
        for i in range(k):  # Quicker than a partition for so few.
            near[:, i] = costs.argmin(axis=1)
            costs[np.arange(rows), near[:, i]] = np.inf
        offsets = centers[near] - x[:, None]
        systems = offsets @ offsets.transpose(0, 2, 1)
        systems += (
            1e-4 * np.trace(systems, axis1=1, axis2=2)[:, None, None] * np.eye(k, dtype=np.float32)
        )
        codes = np.linalg.solve(systems, np.ones((rows, k, 1), np.float32))[..., 0]
        largest = np.zeros(size, np.float32)
        np.maximum.at(largest, near.ravel(), (codes / codes.sum(axis=1, keepdims=True)).ravel())
        return largest / np.linalg.norm(largest)

    return Case(partial(fc.llc_encode, x, model), {"NumPy": lambda: numpy}, same_vectors)


def pyramid(pipeline, paths):
    """SIFT sets that are already in memory, to SFV with and without the default cells."""
    features, gmm = pipeline
    sets, plain = list(features.transform(paths)), fc.FisherVector(top_k=5)
    cells = fc.SpatialPyramid(plain)
    plain.model_, cells.encoder_ = gmm, plain

    def check(ours, whole):
        first = ours[:, : whole.shape[1]]
        same_vectors(first / np.linalg.norm(first, axis=1, keepdims=True), whole, 1e-3)

    return Case(
        partial(cells.transform, sets), {"no cells": lambda: partial(plain.transform, sets)}, check
    )


def generalized_max(workloads, encoder, rows, width, size):
    work = Encoding(encoder, rows, width, size)
    x, model = work.inputs(workloads)
    rivals = {"NumPy": lambda: partial(getattr(careful_gmp, encoder)(model), x)}
    return Case(work.function(x, model, pooling="gmp"), rivals, same_vectors)


def soft_bow(workloads, rows, width, size):
    x, model = workloads.rows(rows, width), workloads.model(fc.Codebook, width, size)
    options = {"top_k": 5, "beta": 1 / float(x.var(0).sum())}
    rivals = {"NumPy": lambda: partial(careful.soft_bow(model, **options), x)}
    return Case(partial(fc.bow_encode, x, model, **options), rivals, same_vectors)


def lasso(workloads, rows, width, size, penalty):
    """`penalty` is a share of the descriptors' length. SPAMS is spared the pooling."""
    x, atoms = workloads.rows(rows, width), workloads.model(fc.Dictionary, width, size).atoms
    model = fc.Dictionary(atoms, l1=penalty * float(np.sqrt((x**2).sum(1).mean())))

    def spams():
        solve, columns = import_with_old_openblas("spams").lasso, atoms.T.copy("F")
        options = {"lambda1": model.l1 / 2, "mode": 2, "numThreads": fc.info()["threads"]}
        return lambda: solve(x.T, D=columns, **options).T

    def objective(codes):
        return ((x - codes @ atoms) ** 2).sum(dtype=float) + model.l1 * abs(codes).sum(dtype=float)

    def check(_, theirs):
        ratio = objective(fc.matching_pursuit(x, model)) / objective(theirs)
        assert 0.99 < ratio < 1 + 1e-5

    return Case(partial(fc.scfvc_encode, x, model), {"SPAMS": spams}, check)
