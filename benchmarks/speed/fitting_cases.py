"""Learning work. Every contender's model is scored on held-out data, by the same code."""

from dataclasses import dataclass
from functools import partial

import careful
import numpy as np
from encoding_cases import residual_energy
from environment import import_with_old_openblas
from harness import Case, Quality
from scipy.special import logsumexp
from workloads import labelled

import fishercore as fc


def _gmm(workloads, x, size, iterations=5):
    start, held_out = workloads.model(fc.GMM, x.shape[1], size), workloads.held_out(x.shape[1])
    initial = start.weights, start.means, start.variances

    def ours():
        gmm = fc.fit_gmm(x, size, init=start, max_iter=iterations, tol=0, progress=False)
        assert gmm.report.n_iter == iterations
        return gmm.weights, gmm.means, gmm.variances

    def sklearn():
        from sklearn.mixture import GaussianMixture

        mixture = GaussianMixture(
            size,
            covariance_type="diag",
            tol=0,
            max_iter=iterations,
            reg_covar=1e-4 * float(x.var(0).mean()),  # with less, float32 variances go negative
            init_params="random_from_data",  # the cheapest; the given start replaces it
            weights_init=start.weights / start.weights.sum(dtype=float),
            means_init=start.means,
            precisions_init=1 / start.variances,
        )
        return lambda: (mixture.fit(x).weights_, mixture.means_, mixture.covariances_)

    def vlfeat():
        import vlfeat

        return partial(vlfeat.gmm, x, *initial, iterations)

    def loss(parameters):
        weights, means, variances = (np.asarray(array, float) for array in parameters)
        rows = held_out.astype(float)
        scores = rows @ (means / variances).T - 0.5 * rows**2 @ (1 / variances).T
        scores -= 0.5 * (means**2 / variances + np.log(2 * np.pi * variances)).sum(1)
        return -logsumexp(scores, axis=1, b=weights).mean()

    quality = Quality("held-out negative log-likelihood", loss, loss(initial), absolute=0.05)
    rivals = {"scikit-learn": sklearn, "VLFeat": vlfeat}
    product = careful.bare_product(iterations * len(x), 2 * x.shape[1], size)
    return Case(ours, rivals, quality=quality, product=product)


def _codebook(workloads, x, size, iterations=20):
    def ours():
        return fc.fit_codebook(x, size, max_iter=iterations, tol=0, progress=False).centers

    # The rivals start from random rows, their fastest way. Our time includes our own seeding.
    def sklearn():
        from sklearn.cluster import KMeans

        kmeans = KMeans(size, init="random", n_init=1, max_iter=iterations, tol=0, random_state=0)
        return lambda: kmeans.fit(x).cluster_centers_

    def faiss():
        faiss = import_with_old_openblas("faiss")
        options = {"niter": iterations, "max_points_per_centroid": len(x)}

        def fit():
            kmeans = faiss.Kmeans(x.shape[1], size, min_points_per_centroid=1, **options)
            kmeans.train(x)
            return kmeans.centroids

        return fit

    def inertia(centers):
        nearest = (x @ centers.T - 0.5 * (centers**2).sum(1)).argmax(1)
        return ((x - centers[nearest]) ** 2).sum(dtype=float) / len(x)

    quality = Quality("inertia per descriptor", inertia, inertia(x[:size]))
    product = careful.bare_product(iterations * len(x), x.shape[1], size)
    return Case(ours, {"scikit-learn": sklearn, "Faiss": faiss}, quality=quality, product=product)


def _against_spams(workloads, x, size, steps, ours, passes=10, batch=512):
    held_out = workloads.held_out(x.shape[1])

    def spams():
        spams = import_with_old_openblas("spams")
        return lambda: (
            spams.trainDL(
                x.T,
                K=size,
                mode=3,  # at most lambda1 atoms for each descriptor
                lambda1=steps,
                batchsize=batch,
                iter=passes * len(x) // batch,
                numThreads=fc.info()["threads"],
                verbose=False,
            ).T
        )

    def loss(atoms):
        codes = fc.matching_pursuit(held_out, fc.Dictionary(atoms, k=steps))
        return residual_energy(held_out, codes, atoms)

    def orthogonal_loss(atoms):
        omp = import_with_old_openblas("spams").omp
        unit = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
        codes = omp(
            np.asfortranarray(held_out.T), np.asfortranarray(unit.T), L=steps, eps=0.0, lambda1=0.0
        )
        return residual_energy(held_out, codes.T, unit)

    # Each learns for its own pursuit, so both dictionaries are scored both ways.
    quality = Quality(
        "held-out residual energy, matching pursuit", loss, loss(x[:size]), relative=0.02
    )
    quality.other = Quality("the same, orthogonal pursuit", orthogonal_loss, np.inf, relative=None)
    return Case(ours, {"SPAMS": spams}, quality=quality)


def _dictionary(workloads, x, size):
    steps = min(20, x.shape[1] // 3)

    def ours():
        return fc.fit_dictionary(x, size, k=steps, progress=False).atoms

    return _against_spams(workloads, x, size, steps, ours)


def _hybrid(workloads, x, size):
    """No package learns one. With the coder given, SPAMS learning as many atoms is the nearest."""
    sets, labels = labelled(x)
    coder = fc.fit_supervised_coder(sets, labels, size // 2, n_steps=50, progress=False)

    def ours():
        options = {"k1": 20, "k2": 10, "coder": coder, "progress": False}
        hybrid = fc.fit_hybrid_dictionary(sets, labels, size // 2, size // 2, **options)
        return np.vstack([hybrid.discriminative, hybrid.residual])

    case = _against_spams(workloads, sets.reshape(x.shape), size, 30, ours)
    case.quality.relative = None  # ours is not learned for the residual alone
    return case


def _coder(workloads, x, size, steps=150):
    sets, labels = labelled(x)
    held_out, held_out_labels = labelled(workloads.rows(*x.shape))

    def pytorch():
        from torch_coder import fit

        return partial(fit, sets, labels, size, steps)

    def loss(coder):
        vectors = fc.supc_encode(held_out, coder)
        means = np.stack([vectors[held_out_labels == c].mean(0) for c in range(labels.max() + 1)])
        return ((vectors - means[held_out_labels]) ** 2).mean() / vectors.var(0).mean()

    ours = partial(fc.fit_supervised_coder, sets, labels, size, n_steps=steps, progress=False)
    untrained = loss(workloads.model(fc.SupervisedCoder, x.shape[1], size))
    quality = Quality("held-out share of variance within classes", loss, untrained, relative=None)
    return Case(ours, {"PyTorch": pytorch}, quality=quality)


def _pca(workloads, x, size):
    def sklearn():
        from sklearn.decomposition import PCA

        return lambda: PCA(size, svd_solver="covariance_eigh").fit(x).components_

    def loss(axes):
        centred = x - x.mean(0)
        return residual_energy(centred, centred @ axes.T, axes)

    def ours():
        return fc.DescriptorPCA(size, progress=False).fit([x]).components_

    quality = Quality("residual energy", loss, loss(np.eye(x.shape[1])[-size:]), relative=1e-4)
    return Case(ours, {"scikit-learn": sklearn}, quality=quality)


_FITS = {
    "gmm": _gmm,
    "codebook": _codebook,
    "dictionary": _dictionary,
    "hybrid_dictionary": _hybrid,
    "supervised_coder": _coder,
    "pca": _pca,
}


@dataclass(frozen=True)
class Fitting:
    model: str
    rows: int
    width: int
    size: int
    threads: int = 2

    def __str__(self):
        cores = f"-{self.threads}core" * (self.threads != 2)
        return f"fit_{self.model}-{self.rows}x{self.width}-K{self.size}{cores}"

    def case(self, workloads):
        x = workloads.rows(self.rows, self.width, training=True)
        return _FITS[self.model](workloads, x, self.size)
