"""The definitions, in plain float64 NumPy, to be read beside docs/methods.md.

Each function has the name and the mathematical arguments of its fast twin, which is tested
against it. Nothing here checks its input or saves time or memory.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import correlate1d
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax

from .encoders import DEFAULT_RIDGE
from .models import GMM, Codebook, Dictionary, HybridDictionary, Subspace, SupervisedCoder
from .sets import as_sets

Array: TypeAlias = NDArray[np.float64]


def gmm_posteriors(X: ArrayLike, gmm: GMM, *, top_k: int | None = None) -> Array | csr_array:
    """Each component's posterior; with `top_k` the largest only, rescaled to sum to one."""
    q = _posteriors(_double(X), gmm, top_k)
    return q if top_k is None else csr_array(q)


def matching_pursuit(X: ArrayLike, dictionary: Dictionary) -> csr_array:
    """The sparse code u of each descriptor."""
    return csr_array(_codes(_double(X), dictionary))


def dual_matching_pursuit(X: ArrayLike, hybrid: HybridDictionary) -> tuple[csr_array, csr_array]:
    """The discriminative and the residual code of each descriptor."""
    u_d, u_r = np.hsplit(_hybrid_codes(_double(X), hybrid), [len(hybrid.discriminative)])
    return csr_array(u_d), csr_array(u_r)


def fisher_encode(
    sets: Any,
    gmm: GMM,
    *,
    top_k: int | None = None,
    parts: Sequence[str] = ("means", "variances"),
    power: float = 0.5,
    intra: bool = False,
    l2: bool = True,
    weights: Any = None,
    pooling: str = "sum",
    ridge: float | None = None,
) -> Array:
    """The Fisher vector of a Gaussian mixture; with `top_k`, the sparse Fisher vector."""
    w, mu, sigma = _double(gmm.weights), _double(gmm.means), np.sqrt(_double(gmm.variances))
    chosen = [name in parts for name in ("means", "variances")]

    def encode(X: Array, omega: Array) -> Array:
        q = _posteriors(X, gmm, top_k)
        q[q < 1e-6] = 0
        N, mass = omega.sum(), omega @ q

        def phi(k: int, rows: Any) -> Array:
            z = (X[rows] - mu[k]) / sigma[k]
            both = np.hstack([z, (z**2 - 1) / np.sqrt(2)])[:, np.repeat(chosen, X.shape[1])]
            return _divide(both, N * np.sqrt(w[k]))

        blocks, rho = _pool(q, phi, omega, pooling, ridge)
        if intra:
            blocks[mass < 1e-3] = 0
        blocks = blocks.reshape(len(w), sum(chosen), X.shape[1]).swapaxes(0, 1)
        A = _divide(mass - N * w, N * np.sqrt(w) * rho) if "weights" in parts else np.empty(0)
        return np.append(_normalise(A, power), _normalise(blocks, power, intra))

    return _each_set(encode, sets, weights, mu.shape[1], l2)


def vlad_encode(
    sets: Any,
    codebook: Codebook,
    *,
    power: float = 1,
    intra: bool = True,
    l2: bool = True,
    weights: Any = None,
    pooling: str = "sum",
    ridge: float | None = None,
) -> Array:
    """Block k sums x - c_k over the descriptors nearest to centre k."""
    c = _double(codebook.centers)

    def encode(X: Array, omega: Array) -> Array:
        nearest = _top_softmax(-cdist(X, c, "sqeuclidean"), 1)
        blocks, _ = _pool(nearest, lambda k, rows: X[rows] - c[k], omega, pooling, ridge)
        return _normalise(blocks, power, intra)

    return _each_set(encode, sets, weights, c.shape[1], l2)


def bow_encode(
    sets: Any,
    codebook: Codebook,
    *,
    top_k: int = 1,
    beta: float | None = None,
    power: float = 0.5,
    l2: bool = True,
    weights: Any = None,
) -> Array:
    """The mean vote; each descriptor shares one among its `top_k` nearest centres."""
    c = _double(codebook.centers)
    if beta is None:
        spacing = np.sort(cdist(c, c, "sqeuclidean"))[:, 1:2].sum() / len(c)
        beta = 1 / spacing if spacing else 1.0

    def encode(X: Array, omega: Array) -> Array:
        votes = _top_softmax(-cdist(X, c, "sqeuclidean"), top_k, beta)
        return _normalise(_divide(omega @ votes, omega.sum()), power)

    return _each_set(encode, sets, weights, c.shape[1], l2)


def scfvc_encode(
    sets: Any,
    dictionary: Dictionary,
    *,
    power: float = 0.5,
    intra: bool = True,
    l2: bool = True,
    weights: Any = None,
    pooling: str = "sum",
    ridge: float | None = None,
) -> Array:
    """Block j sums u_j r, the code of atom j times the residual."""
    B = _double(dictionary.atoms)

    def encode(X: Array, omega: Array) -> Array:
        u = _codes(X, dictionary)
        r = _residuals(X, u, B)
        blocks, _ = _pool(u, lambda j, rows: r[rows], omega, pooling, ridge)
        return _normalise(blocks, power, intra)

    return _each_set(encode, sets, weights, B.shape[1], l2)


def hscfvc_encode(
    sets: Any,
    hybrid: HybridDictionary,
    *,
    parts: Sequence[str] = ("discriminative", "residual"),
    power: float = 0.5,
    intra: bool = True,
    l2: bool = True,
    weights: Any = None,
    pooling: str = "sum",
    ridge: float | None = None,
) -> Array:
    """As SCFVC, over both dictionaries, with the residual that the two leave together."""
    B = _double(np.vstack([hybrid.discriminative, hybrid.residual]))
    sizes = [len(hybrid.discriminative), len(hybrid.residual)]
    chosen = np.repeat(["discriminative" in parts, "residual" in parts], sizes)
    emphasis = np.repeat([1, hybrid.residual_weight], sizes)[chosen, None]

    def encode(X: Array, omega: Array) -> Array:
        u = _hybrid_codes(X, hybrid)
        r = _residuals(X, u, B)
        ratios = _divide(_squares(_supervised_codes(X, hybrid.coder)), _squares(X))
        u *= np.minimum(ratios, 1)[:, None] ** (hybrid.focus / 2)
        blocks, _ = _pool(u[:, chosen], lambda j, rows: r[rows], omega, pooling, ridge)
        return emphasis * _normalise(blocks, power, intra)

    return _each_set(encode, sets, weights, B.shape[1], l2)


def supc_encode(
    sets: Any, coder: SupervisedCoder, *, power: float = 0.5, l2: bool = True, weights: Any = None
) -> Array:
    """The sum of the supervised codes max(0, P x + b)."""

    def encode(X: Array, omega: Array) -> Array:
        return _normalise(omega @ _supervised_codes(X, coder), power)

    return _each_set(encode, sets, weights, coder.weights.shape[1], l2)


def llc_encode(
    sets: Any,
    codebook: Codebook,
    *,
    top_k: int = 5,
    power: float = 1,
    l2: bool = True,
    weights: Any = None,
) -> Array:
    """The largest coefficient that each centre gets when the nearest rebuild a descriptor."""
    c = _double(codebook.centers)

    def encode(X: Array, omega: Array) -> Array:
        largest = np.zeros(len(c))
        for x in X[omega > 0]:
            near = np.argsort(_squares(c - x), kind="stable")[:top_k]
            C = (c[near] - x) @ (c[near] - x).T
            u = np.linalg.solve(C + (1e-4 * np.trace(C) or 1) * np.eye(len(C)), np.ones(len(C)))
            largest[near] = np.maximum(largest[near], u / u.sum())
        return _normalise(largest, power)

    return _each_set(encode, sets, weights, c.shape[1], l2)


def second_order_encode(
    sets: Any, subspace: Subspace, *, power: float = 1, l2: bool = True, weights: Any = None
) -> Array:
    """The upper triangle of the root of the second moments, times sqrt(2) off the diagonal."""

    def encode(X: Array, omega: Array) -> Array:
        y = (X - subspace.origin) @ _double(subspace.axes).T
        values, vectors = np.linalg.eigh(_divide(y.T * omega @ y, omega.sum()))
        root = vectors * np.sqrt(values + 1e-2 * values.mean()) @ vectors.T
        rows, columns = np.triu_indices(len(root))
        return _normalise(root[rows, columns] * np.where(rows == columns, 1, np.sqrt(2)), power)

    return _each_set(encode, sets, weights, subspace.axes.shape[1], l2)


def dense_sift(image: ArrayLike, *, step: int = 4, bin_size: int = 8, root: bool = False) -> Array:
    """Flat-window SIFT of a gray image (levels 0 to 255) at one scale, row by row."""
    gray, b = _double(image), bin_size
    if min(gray.shape) <= 3 * b:
        return np.zeros((0, 128))
    down, right = np.gradient(gray)
    eighths = np.arctan2(down, right)[..., None] * 4 / np.pi
    away = np.abs((eighths - np.arange(8) + 4) % 8 - 4)
    planes = np.hypot(down, right)[..., None] * np.maximum(1 - away, 0)
    offsets, bins = np.arange(1 - b, b), np.arange(4)
    for axis in (0, 1):
        planes = correlate1d(planes, 1 - np.abs(offsets) / b, axis, mode="nearest")
    w = np.exp(-0.5 * ((offsets - b * (bins[:, None] - 1.5)) / (2 * b)) ** 2).mean(axis=1)
    y, x = (np.arange(0, side - 3 * b, step)[:, None] + b * bins for side in gray.shape)
    patches = planes[y[:, None, :, None], x[None, :, None, :]] * np.outer(w, w)[..., None]
    patches = patches.reshape(-1, 128)
    patches[_squares(patches) <= 1e-6] = 0
    clipped = np.minimum(_unit(patches), 0.2)
    return _unit(np.sqrt(clipped) if root else clipped)


def _posteriors(X: Array, gmm: GMM, top_k: int | None) -> Array:
    mu, variances = _double(gmm.means), _double(gmm.variances)
    distances = [_squares((X - m) / np.sqrt(v)) for m, v in zip(mu, variances, strict=True)]
    with np.errstate(divide="ignore"):
        log_prior = np.log(_double(gmm.weights)) - 0.5 * np.log(variances).sum(axis=1)
    return _top_softmax(log_prior - 0.5 * np.transpose(distances), top_k)


def _top_softmax(scores: Array, top_k: int | None, beta: float = 1) -> Array:
    """Softmax over each row's `top_k` best scores. Ties go to the lower index."""
    best = np.argsort(-scores, kind="stable")[:, :top_k]
    shares = np.zeros_like(scores)
    np.put_along_axis(shares, best, softmax(beta * np.take_along_axis(scores, best, 1), 1), 1)
    return shares


def _supervised_codes(X: Array, coder: SupervisedCoder) -> Array:
    return np.maximum(X @ _double(coder.weights).T + coder.bias, 0)


def _codes(X: Array, dictionary: Dictionary) -> Array:
    B = _double(dictionary.atoms)
    if dictionary.l1:
        return _lasso(X, B, np.full(len(B), dictionary.l1), np.zeros(len(B)), 0)
    return _pursuit(X, B, dictionary.k)


def _hybrid_codes(X: Array, hybrid: HybridDictionary) -> Array:
    B_d, B_r = _double(hybrid.discriminative), _double(hybrid.residual)
    c = _supervised_codes(X, hybrid.coder)
    if hybrid.l1_discriminative or hybrid.l1_residual:
        sizes = [len(B_d), len(B_r)]
        l1 = np.repeat([hybrid.l1_discriminative, hybrid.l1_residual], sizes)
        lam, c = np.repeat([hybrid.lam, 0], sizes), np.pad(c, [(0, 0), (0, len(B_r))])
        return _lasso(X, np.vstack([B_d, B_r]), l1, lam, c)
    u_d = _pursuit(X, B_d, hybrid.k1, hybrid.lam, c)
    return np.hstack([u_d, _pursuit(X - u_d @ B_d, B_r, hybrid.k2)])


def _pursuit(X: Array, B: Array, steps: int, lam: float = 0, c: Array | float = 0) -> Array:
    """Lower |x - u B|^2 + lam |u - c|^2 from u = 0, along the best coordinate each step."""
    u, r, rows = np.zeros((len(X), len(B))), X.copy(), np.arange(len(X))
    curvature = _squares(B) + lam
    least_gain = 1e-12 * (_squares(X) + lam * _squares(u - c))
    for _ in range(steps):
        slope = r @ B.T + lam * (c - u)
        gain = _divide(slope**2, curvature)
        j = gain.argmax(axis=1)
        delta = _divide(slope[rows, j], curvature[j]) * (gain[rows, j] > least_gain)
        u[rows, j] += delta
        r -= delta[:, None] * B[j]
    return u


def _lasso(X: Array, B: Array, l1: Array, lam: Array, c: Array | float) -> Array:
    """Minimise |x - u B|^2 + sum(l1 |u| + lam (u - c)^2) by cyclic coordinate descent."""
    gram, target = B @ B.T + np.diag(lam), X @ B.T + lam * c
    u = np.zeros_like(target)
    for _ in range(100_000):
        before = u.copy()
        for j in np.flatnonzero(gram.diagonal()):
            pull = target[:, j] - u @ gram[j] + u[:, j] * gram[j, j]
            u[:, j] = np.sign(pull) * np.maximum(np.abs(pull) - l1[j] / 2, 0) / gram[j, j]
        if np.all(_squares(u - before) <= 1e-20 * _squares(u)):
            break
    return u


def _residuals(X: Array, u: Array, B: Array) -> Array:
    r = X - u @ B
    r[_squares(r) < 1e-5**2 * _squares(X)] = 0
    return r


def _pool(
    codes: Array,
    direction: Callable[[int, Any], Array],
    omega: Array,
    pooling: str,
    ridge: float | None,
) -> tuple[Array, float]:
    """The blocks, and rho (1 for sums). Row i gives block j codes[i, j] * direction(j, i)."""
    members = [np.flatnonzero(column) for column in codes.T]
    terms = [(omega[i], codes[i, j, None] * direction(j, i)) for j, i in enumerate(members)]
    energy = sum(w @ _squares(phi) for w, phi in terms)
    if pooling == "sum" or energy == 0:
        return np.array([w @ phi for w, phi in terms]), 1
    rho = (DEFAULT_RIDGE if ridge is None else ridge) * energy / omega.sum()
    # The minimum of sum(w (phi . xi - 1)^2) + rho |xi|^2, through the singular values.
    blocks = []
    for w, phi in terms:
        U, s, Vt = np.linalg.svd(np.sqrt(w)[:, None] * phi, full_matrices=False)
        blocks.append(np.sqrt(w) @ U * s / (s**2 + rho) @ Vt)
    return np.array(blocks), rho


def _each_set(
    encode: Callable[[Array, Array], Array], sets: Any, weights: Any, width: int, l2: bool
) -> Array:
    def vector(descriptors: Any, given: Any) -> Array:
        X = _double([] if descriptors is None else descriptors).reshape(-1, width)
        omega = np.ones(len(X)) if given is None else _double(given)
        omega = omega * (
            1 if getattr(descriptors, "weights", None) is None else descriptors.weights
        )
        omega = _divide(omega * np.count_nonzero(omega), omega.sum())
        flat = encode(X, omega).ravel()
        return _unit(flat) if l2 else flat

    single, many = as_sets(sets)
    if single:
        return vector(sets, weights)
    return np.array(
        [vector(X, None if weights is None else weights[i]) for i, X in enumerate(many)]
    )


def _normalise(blocks: Array, power: float, intra: bool = False) -> Array:
    blocks = np.sign(blocks) * np.abs(blocks) ** power
    return _unit(blocks) if intra else blocks


def _unit(rows: Array) -> Array:
    return _divide(rows, np.linalg.norm(rows, axis=-1, keepdims=True))


def _divide(a: Array, b: Any) -> Array:
    """a / b, and zero where b is."""
    return a / np.where(b == 0, np.inf, b)


def _squares(rows: Array) -> Array:
    return np.sum(rows**2, axis=-1)


def _double(values: ArrayLike) -> Array:
    return np.asarray(values, dtype=np.float64)
