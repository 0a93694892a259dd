"""The encoders as a careful user would write them in float32 NumPy.

Whatever depends only on the model is computed once. Small sets are scored together and large ones
in pieces that fit the cache. Pursuit is in Gram form, and sparse codes are pooled sparsely.
"""

from itertools import accumulate, pairwise

import numpy as np
from scipy.sparse import csc_array

PIECE = 1 << 20  # numbers in the widest table of a piece; a quarter or four times is no faster
PRODUCT_PIECE = 1 << 22  # enough for one set of any of the papers' shapes to be one product


def floats(x):
    return np.ascontiguousarray(x, np.float32)


def softmax(scores, least):
    scores -= scores.max(1, keepdims=True)
    np.exp(np.maximum(scores, -60, out=scores), out=scores)  # no slow subnormals
    scores /= scores.sum(1, keepdims=True)
    scores *= scores >= least
    return scores


def top(scores, k):
    # For a small k, repeated arg-max beats argpartition.
    rows = np.arange(len(scores))
    values, indices = np.empty((len(rows), k), np.float32), np.empty((len(rows), k), np.intp)
    for i in range(k):
        indices[:, i] = best = scores.argmax(1)
        values[:, i] = scores[rows, best]
        scores[rows, best] = -np.inf
    return values, indices


def _sparse_pool(values, indices, terms, count):
    n, k = indices.shape
    if n * count * terms.shape[1] > 4e6:
        starts = np.arange(0, n * k + 1, k)
        return csc_array((values.ravel(), indices.ravel(), starts), (count, n)) @ terms
    codes = np.zeros((n, count), np.float32)
    codes[np.arange(n)[:, None], indices] = values
    return codes.T @ terms


def unit(blocks):
    return blocks / (np.sqrt(np.einsum("...i,...i->...", blocks, blocks))[..., None] + 1e-30)


def _as_they_are(sums):
    return sums


def _encoder(columns, size, code, pool, finish, *, root=True, intra=False):
    """`code` maps rows to tables, `pool` sums those of a set, `finish` makes many sets' blocks.

    `columns` is the width of the widest table and `size` the length of a vector. The division by
    the number of descriptors is left out, since the unit length undoes it.
    """

    def normalised(sums):
        blocks = finish(*sums)
        if root:
            blocks = np.copysign(np.sqrt(abs(blocks)), blocks)
        return unit((unit(blocks) if intra else blocks).reshape(len(blocks), -1))

    def encode_group(group):
        tables = code(floats(np.concatenate(group)))
        bounds = pairwise(accumulate(map(len, group), initial=0))
        sums = [pool(*(table[start:stop] for table in tables)) for start, stop in bounds]
        return normalised([np.stack(parts) for parts in zip(*sums, strict=True)])

    def encode_one(x, limit):
        sums = pool(*code(floats(x[:limit])))
        for start in range(limit, len(x), limit):
            more = pool(*code(floats(x[start : start + limit])))
            sums = [a + b for a, b in zip(sums, more, strict=True)]
        return normalised([part[None] for part in sums])

    def encode(sets):
        limit = max(PIECE // columns, 1024)
        if isinstance(sets, np.ndarray):
            return encode_one(sets, limit)[0]
        together = min(limit // max(map(len, sets)), PIECE // size)
        if together < 2:
            return np.concatenate([encode_one(x, limit) for x in sets])
        groups = (sets[i : i + together] for i in range(0, len(sets), together))
        return np.concatenate([encode_group(group) for group in groups])

    return encode


def mixture_scores(gmm):
    """Returns the origin, and the map from rows to their scores and terms [y, y^2, 1]."""
    d = gmm.means.shape[1]
    # Centring keeps the expanded square from cancelling on data far from the origin.
    origin = gmm.weights @ gmm.means
    mean, precision = gmm.means - origin, 1 / gmm.variances
    bias = np.log(gmm.weights) + 0.5 * (np.log(precision) - mean**2 * precision).sum(1)
    matrix = np.vstack([(mean * precision).T, -0.5 * precision.T, bias])
    origin, matrix = floats(origin), floats(matrix)

    def score(x):
        terms = np.empty((len(x), 2 * d + 1), dtype=np.float32)
        centred = np.subtract(x, origin, out=terms[:, :d])
        np.multiply(centred, centred, out=terms[:, d:-1])
        terms[:, -1] = 1
        return terms @ matrix, terms

    return origin, score


def fv(gmm, top_k=None):
    (count, d), (origin, score) = gmm.means.shape, mixture_scores(gmm)
    mean, variance, weights = gmm.means - origin, gmm.variances, gmm.weights[:, None]
    u_scale, v_scale = (variance * weights) ** -0.5, 1 / (variance * np.sqrt(2 * weights))

    def code(x):
        scores, terms = score(x)
        if top_k is None:
            return softmax(scores, 1e-6), terms
        scores, indices = top(scores, top_k)
        return softmax(scores, 1e-6), indices, terms

    def pool(*tables):
        return [tables[0].T @ tables[1] if top_k is None else _sparse_pool(*tables, count)]

    def finish(sums):
        first, second, mass = sums[..., :d], sums[..., d:-1], sums[..., -1:]
        u = first - mass * mean
        v = second - mean * (first + u) - mass * variance
        return np.concatenate([u * u_scale, v * v_scale], 1)

    return _encoder(max(count, 2 * d), 2 * count * d, code, pool, finish)


def sfv(gmm):
    return fv(gmm, top_k=5)


def _affine(rows, bias):
    matrix, bias = floats(rows.T), floats(bias)

    def apply(x):
        scores = x @ matrix
        scores += bias
        return scores

    return apply


def _closeness(codebook):
    """Minus half the squared distance, up to a constant of each row."""
    origin = codebook.centers.mean(0, dtype=float)  # small scores round less, at no cost
    offsets = codebook.centers - origin
    return _affine(offsets, -(offsets * (origin + 0.5 * offsets)).sum(1))


def nearest_center(codebook):
    score = _closeness(codebook)
    return lambda x: (score(x).argmax(1), x)


def vlad(codebook, assigner=nearest_center):
    centers, count = floats(codebook.centers), len(codebook.centers)

    def pool(nearest, x):
        sums = _sparse_pool(np.ones((len(x), 1), np.float32), nearest[:, None], x, count)
        return sums, floats(np.bincount(nearest, minlength=count))

    def finish(sums, mass):
        return sums - mass[..., None] * centers

    code = assigner(codebook)
    return _encoder(
        max(centers.shape), codebook.centers.size, code, pool, finish, root=False, intra=True
    )


def bow(codebook, assigner=nearest_center):
    def pool(nearest, _):
        return [floats(np.bincount(nearest, minlength=len(codebook.centers)))]

    code = assigner(codebook)
    return _encoder(max(codebook.centers.shape), len(codebook.centers), code, pool, _as_they_are)


def soft_bow(codebook, top_k, beta):
    score, count = _closeness(codebook), len(codebook.centers)

    def code(x):
        scores, indices = top(score(x), top_k)
        return softmax(2 * beta * scores, 0), indices

    def pool(votes, indices):
        return [floats(np.bincount(indices.ravel(), votes.ravel(), count))]

    return _encoder(max(codebook.centers.shape), count, code, pool, _as_they_are)


def supc(coder):
    score = _affine(coder.weights, coder.bias)

    def code(x):
        scores = score(x)
        return [np.clip(scores, 0, None, out=scores)]

    return _encoder(
        max(coder.weights.shape), len(coder.bias), code, lambda c: [c.sum(0)], _as_they_are
    )


def pursuit(atoms, steps, lam=0.0):
    """Maps slopes to codes, in units of each atom's curvature so that a step needs no division."""
    gram = atoms @ atoms.T + lam * np.eye(len(atoms))
    scale = gram.diagonal() ** -0.5
    gram, scale = floats(gram * scale * scale[:, None]), floats(scale)

    def solve(slopes):
        slopes = slopes * scale
        codes, sizes = np.zeros_like(slopes), np.empty_like(slopes)
        starts = np.arange(len(slopes)) * len(atoms)
        for _ in range(steps):
            picks = np.abs(slopes, out=sizes).argmax(1)
            places = starts + picks
            step = slopes.take(places)
            codes.reshape(-1)[places] += step
            update = gram.take(picks, 0)
            update *= step[:, None]
            slopes -= update
        codes *= scale
        return codes

    return solve


def _residual_encoder(atoms, code):
    (m, d), atoms = atoms.shape, floats(atoms)

    def pool(u, x):
        if m * (len(x) + d) < len(x) * d:  # whichever order of products is cheaper
            return [u.T @ x - (u.T @ u) @ atoms]
        return [u.T @ (x - u @ atoms)]

    return _encoder(max(d, 2 * m), m * d, code, pool, _as_they_are, intra=True)


def scfvc(dictionary):
    matrix, solve = floats(dictionary.atoms.T), pursuit(dictionary.atoms, dictionary.k)
    return _residual_encoder(dictionary.atoms, lambda x: (solve(x @ matrix), x))


def hscfvc(hybrid):
    first, second, lam = hybrid.discriminative, hybrid.residual, hybrid.lam
    matrix = floats(np.vstack([lam * hybrid.coder.weights, first, second]).T)
    bias, cross, m = floats(lam * hybrid.coder.bias), floats(first @ second.T), len(first)
    solve_first = pursuit(first, hybrid.k1, lam)
    solve_second = pursuit(second, hybrid.k2)

    def code(x):
        scores = x @ matrix
        u = solve_first(scores[:, m : 2 * m] + np.clip(scores[:, :m] + bias, 0, None))
        return np.hstack([u, solve_second(scores[:, 2 * m :] - u @ cross)]), x

    return _residual_encoder(np.vstack([first, second]), code)


def bare_product(rows, width, columns):
    """The one float32 product that scoring needs, into a table that is already allocated."""
    random = np.random.default_rng(0)
    piece = min(rows, max(PRODUCT_PIECE // max(width, columns), 1024))
    x, matrix = (random.random(s, np.float32) for s in [(piece, width), (width, columns)])
    out = np.empty((piece, columns), np.float32)
    pieces = [(x[: rows - start], out[: rows - start]) for start in range(0, rows, piece)]
    return lambda: [np.matmul(a, matrix, out=scores) for a, scores in pieces]
