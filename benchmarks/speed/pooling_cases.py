"""Second order, LLC and the pyramid, with careful NumPy versions."""

from functools import partial

import numpy as np
from encoding_cases import same_vectors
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
