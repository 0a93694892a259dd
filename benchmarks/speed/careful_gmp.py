"""Generalized max pooling in float32 NumPy. Each block is one Cholesky solve, primal or dual."""

from itertools import pairwise

import careful
import numpy as np
from scipy.linalg.blas import ssyrk
from scipy.linalg.lapack import sposv
from scipy.sparse import csc_array, csr_array

RIDGE = 10


def _pool(codes, terms_of):
    """`codes` is sparse by columns; terms_of(block, rows, values) gives a block's terms."""
    terms = [
        terms_of(block, codes.indices[a:b], codes.data[a:b, None])
        for block, (a, b) in enumerate(pairwise(codes.indptr))
    ]
    rho = RIDGE * sum(float(np.einsum("ij,ij->", phi, phi)) for phi in terms) / codes.shape[0]
    blocks = np.zeros((len(terms), terms[0].shape[1]), np.float32)
    for block, phi in zip(blocks, terms, strict=True):
        if len(phi):
            dual = len(phi) <= len(block)
            system = ssyrk(1, phi.T, trans=dual)
            system.flat[:: len(system) + 1] += rho
            right = np.ones(len(phi), np.float32) if dual else phi.sum(0)
            solution = sposv(system, right, overwrite_a=True)[1]
            block[:] = np.einsum("i,ij->j", solution, phi) if dual else solution
    return blocks


def _by_columns(values, indices, count):
    starts = np.arange(0, values.size + 1, values.shape[1])
    codes = csr_array((values.ravel(), indices.ravel(), starts), (len(values), count)).tocsc()
    codes.eliminate_zeros()
    return codes


def _root(blocks):
    return np.copysign(np.sqrt(abs(blocks)), blocks)


def vlad(codebook):
    assign, centers = careful.nearest_center(codebook), codebook.centers

    def encode(x):
        codes = _by_columns(np.ones((len(x), 1), np.float32), assign(x)[0], len(centers))
        blocks = _pool(codes, lambda k, rows, _: x[rows] - centers[k])
        return careful.unit(careful.unit(blocks).ravel())

    return encode


def sfv(gmm):
    score, inverses, scales = careful.mixture_scores(gmm)[1], gmm.variances**-0.5, gmm.weights**-0.5

    def encode(x):
        def terms(k, rows, shares):
            z = (x[rows] - gmm.means[k]) * inverses[k]
            return np.hstack([z, (z * z - 1) * 0.5**0.5]) * (shares * scales[k])

        scores, indices = careful.top(score(x)[0], 5)
        blocks = _pool(_by_columns(careful.softmax(scores, 1e-6), indices, len(scales)), terms)
        return careful.unit(_root(np.vstack(np.hsplit(blocks, 2))).ravel())

    return encode


def scfvc(dictionary):
    atoms, solve = dictionary.atoms, careful.pursuit(dictionary.atoms, dictionary.k)

    def encode(x):
        codes = solve(x @ atoms.T)
        residuals = x - codes @ atoms
        blocks = _pool(csc_array(codes), lambda _, rows, values: residuals[rows] * values)
        return careful.unit(careful.unit(_root(blocks)).ravel())

    return encode
