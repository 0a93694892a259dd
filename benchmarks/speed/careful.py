"""The encoders as a careful user would write them in float32 NumPy or PyTorch.

Whatever depends only on the model is computed once. Small sets are scored together and large ones
in pieces that fit the cache. Pursuit is in Gram form, and sparse codes are pooled sparsely.
"""

from itertools import accumulate, pairwise

import numpy as np
from scipy.sparse import csc_array

PIECE = 1 << 20  # numbers in the widest table of a piece; a quarter or four times is no faster
PRODUCT_PIECE = 1 << 22  # enough for one set of any of the papers' shapes to be one product


class NumPy:
    """The few operations whose fastest spelling differs between the two libraries."""

    xp = np

    def array(self, x):
        return np.ascontiguousarray(x, np.float32)

    def softmax(self, scores, least):
        scores -= scores.max(1, keepdims=True)
        np.exp(np.maximum(scores, -60, out=scores), out=scores)  # no slow subnormals
        scores /= scores.sum(1, keepdims=True)
        scores *= scores >= least
        return scores

    def argmax(self, scores):
        return scores.argmax(1)

    def top(self, scores, k):
        # For a small k, repeated arg-max beats argpartition.
        rows = np.arange(len(scores))
        values, indices = np.empty((len(rows), k), np.float32), np.empty((len(rows), k), np.intp)
        for i in range(k):
            indices[:, i] = best = scores.argmax(1)
            values[:, i] = scores[rows, best]
            scores[rows, best] = -np.inf
        return values, indices

    def pool(self, values, indices, terms, count):
        n, k = indices.shape
        if n * count * terms.shape[1] > 4e6:
            starts = np.arange(0, n * k + 1, k)
            return csc_array((values.ravel(), indices.ravel(), starts), (count, n)) @ terms
        codes = np.zeros((n, count), np.float32)
        codes[np.arange(n)[:, None], indices] = values
        return codes.T @ terms

    def subtract_rows(self, slopes, steps, gram, picks):
        update = gram.take(picks, 0)
        update *= steps[:, None]
        slopes -= update


class PyTorch:
    def __init__(self):
        import torch

        self.xp = torch

    def array(self, x):
        return self.xp.from_numpy(np.require(x, requirements="CW")).float()

    def softmax(self, scores, least):
        return self.xp.threshold_(scores.softmax(1), least, 0.0)

    def argmax(self, scores):
        return self.xp.from_numpy(scores.numpy().argmax(1))  # much faster than PyTorch's own

    def top(self, scores, k):
        return scores.topk(k, sorted=False)

    def pool(self, values, indices, terms, count):
        return terms.new_zeros(len(terms), count).scatter_(1, indices, values).T @ terms

    def subtract_rows(self, slopes, steps, gram, picks):
        slopes.addcmul_(gram.index_select(0, picks), steps[:, None], value=-1)


def _unit(xp, blocks):
    return blocks / (xp.sqrt(xp.einsum("...i,...i->...", blocks, blocks))[..., None] + 1e-30)


def _as_they_are(sums):
    return sums


def _encoder(ops, columns, size, code, pool, finish, *, root=True, intra=False):
    """`code` maps rows to tables, `pool` sums those of a set, `finish` makes many sets' blocks.

    `columns` is the width of the widest table and `size` the length of a vector. The division by
    the number of descriptors is left out, since the unit length undoes it.
    """
    xp = ops.xp

    def normalised(sums):
        blocks = finish(*sums)
        if root:
            blocks = xp.copysign(xp.sqrt(abs(blocks)), blocks)
        return _unit(xp, (_unit(xp, blocks) if intra else blocks).reshape(len(blocks), -1))

    def encode_group(group):
        tables = code(ops.array(np.concatenate(group)))
        bounds = pairwise(accumulate(map(len, group), initial=0))
        sums = [pool(*(table[start:stop] for table in tables)) for start, stop in bounds]
        return normalised([xp.stack(parts) for parts in zip(*sums, strict=True)])

    def encode_one(x, limit):
        sums = pool(*code(ops.array(x[:limit])))
        for start in range(limit, len(x), limit):
            more = pool(*code(ops.array(x[start : start + limit])))
            sums = [a + b for a, b in zip(sums, more, strict=True)]
        return normalised([part[None] for part in sums])

    def encode(sets):
        limit = max(PIECE // columns, 1024)
        if isinstance(sets, np.ndarray):
            return np.asarray(encode_one(sets, limit))[0]
        together = min(limit // max(map(len, sets)), PIECE // size)
        if together < 2:
            return np.concatenate([encode_one(x, limit) for x in sets])
        groups = (sets[i : i + together] for i in range(0, len(sets), together))
        return np.concatenate([encode_group(group) for group in groups])

    return encode


def fv(ops, gmm, top_k=None):
    xp, (count, d) = ops.xp, gmm.means.shape
    # Centring keeps the expanded square from cancelling on data far from the origin.
    origin = gmm.weights @ gmm.means
    mean, precision = gmm.means - origin, 1 / gmm.variances
    bias = np.log(gmm.weights) + 0.5 * (np.log(precision) - mean**2 * precision).sum(1)
    matrix = np.vstack([(mean * precision).T, -0.5 * precision.T, bias])
    scales = (
        np.sqrt(precision / gmm.weights[:, None]),
        precision / np.sqrt(2 * gmm.weights[:, None]),
    )
    origin, mean, variance, matrix, u_scale, v_scale = map(
        ops.array, (origin, mean, gmm.variances, matrix, *scales)
    )

    def code(x):
        terms = xp.empty((len(x), 2 * d + 1), dtype=xp.float32)
        centred = xp.subtract(x, origin, out=terms[:, :d])
        xp.multiply(centred, centred, out=terms[:, d:-1])
        terms[:, -1] = 1
        if top_k is None:
            return ops.softmax(terms @ matrix, 1e-6), terms
        scores, indices = ops.top(terms @ matrix, top_k)
        return ops.softmax(scores, 1e-6), indices, terms

    def pool(*tables):
        return [tables[0].T @ tables[1] if top_k is None else ops.pool(*tables, count)]

    def finish(sums):
        first, second, mass = sums[..., :d], sums[..., d:-1], sums[..., -1:]
        u = first - mass * mean
        v = second - mean * (first + u) - mass * variance
        return xp.concatenate([u * u_scale, v * v_scale], 1)

    return _encoder(ops, max(count, 2 * d), 2 * count * d, code, pool, finish)


def sfv(ops, gmm):
    return fv(ops, gmm, top_k=5)


def _affine(ops, rows, bias):
    matrix, bias = ops.array(rows.T), ops.array(bias)

    def apply(x):
        scores = x @ matrix
        scores += bias
        return scores

    return apply


def _nearest(ops, codebook):
    origin = codebook.centers.mean(0, dtype=float)  # small scores round less, at no cost
    offsets = codebook.centers - origin
    score = _affine(ops, offsets, -(offsets * (origin + 0.5 * offsets)).sum(1))
    return lambda x: (ops.argmax(score(x)), x)


def vlad(ops, codebook):
    xp, centers, count = ops.xp, ops.array(codebook.centers), len(codebook.centers)

    def pool(nearest, x):
        if xp is np:
            sums = ops.pool(np.ones((len(x), 1), np.float32), nearest[:, None], x, count)
        else:
            sums = xp.zeros_like(centers).index_add_(0, nearest, x)
        return sums, ops.array(np.bincount(nearest, minlength=count))

    def finish(sums, mass):
        return sums - mass[..., None] * centers

    code = _nearest(ops, codebook)
    return _encoder(
        ops, max(centers.shape), codebook.centers.size, code, pool, finish, root=False, intra=True
    )


def bow(ops, codebook):
    def pool(nearest, _):
        return [ops.array(np.bincount(nearest, minlength=len(codebook.centers)))]

    code = _nearest(ops, codebook)
    return _encoder(
        ops, max(codebook.centers.shape), len(codebook.centers), code, pool, _as_they_are
    )


def supc(ops, coder):
    score = _affine(ops, coder.weights, coder.bias)

    def code(x):
        scores = score(x)
        return [ops.xp.clip(scores, 0, None, out=scores)]

    return _encoder(
        ops, max(coder.weights.shape), len(coder.bias), code, lambda c: [c.sum(0)], _as_they_are
    )


def _pursuit(ops, atoms, steps, lam=0.0):
    """Maps slopes to codes, in units of each atom's curvature so that a step needs no division."""
    xp, gram = ops.xp, atoms @ atoms.T + lam * np.eye(len(atoms))
    scale = gram.diagonal() ** -0.5
    gram, scale = ops.array(gram * scale * scale[:, None]), ops.array(scale)

    def solve(slopes):
        slopes = slopes * scale
        codes, sizes = xp.zeros_like(slopes), xp.empty_like(slopes)
        starts = xp.arange(len(slopes)) * len(atoms)
        for _ in range(steps):
            picks = ops.argmax(xp.abs(slopes, out=sizes))
            places = starts + picks
            step = slopes.take(places)
            codes.reshape(-1)[places] += step
            ops.subtract_rows(slopes, step, gram, picks)
        codes *= scale
        return codes

    return solve


def _residual_encoder(ops, atoms, code):
    (m, d), atoms = atoms.shape, ops.array(atoms)

    def pool(u, x):
        if m * (len(x) + d) < len(x) * d:  # whichever order of products is cheaper
            return [u.T @ x - (u.T @ u) @ atoms]
        return [u.T @ (x - u @ atoms)]

    return _encoder(ops, max(d, 2 * m), m * d, code, pool, _as_they_are, intra=True)


def scfvc(ops, dictionary):
    matrix, solve = ops.array(dictionary.atoms.T), _pursuit(ops, dictionary.atoms, dictionary.k)
    return _residual_encoder(ops, dictionary.atoms, lambda x: (solve(x @ matrix), x))


def hscfvc(ops, hybrid):
    xp, first, second, lam = ops.xp, hybrid.discriminative, hybrid.residual, hybrid.lam
    matrix = ops.array(np.vstack([lam * hybrid.coder.weights, first, second]).T)
    bias, cross, m = ops.array(lam * hybrid.coder.bias), ops.array(first @ second.T), len(first)
    solve_first = _pursuit(ops, first, hybrid.k1, lam)
    solve_second = _pursuit(ops, second, hybrid.k2)

    def code(x):
        scores = x @ matrix
        u = solve_first(scores[:, m : 2 * m] + xp.clip(scores[:, :m] + bias, 0, None))
        return xp.hstack([u, solve_second(scores[:, 2 * m :] - u @ cross)]), x

    return _residual_encoder(ops, np.vstack([first, second]), code)


def bare_product(rows, width, columns):
    """The one float32 product that scoring needs, into a table that is already allocated."""
    random = np.random.default_rng(0)
    piece = min(rows, max(PRODUCT_PIECE // max(width, columns), 1024))
    x, matrix = (random.random(s, np.float32) for s in [(piece, width), (width, columns)])
    out = np.empty((piece, columns), np.float32)
    pieces = [(x[: rows - start], out[: rows - start]) for start in range(0, rows, piece)]
    return lambda: [np.matmul(a, matrix, out=scores) for a, scores in pieces]
