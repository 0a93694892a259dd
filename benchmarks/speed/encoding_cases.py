"""Encoding work, with every rival that can do it."""

import itertools
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import careful
import numpy as np
from environment import import_with_old_openblas
from harness import Case

import fishercore as fc

# name: (model, function, estimator, options)
ENCODERS = {
    "fv": (fc.GMM, fc.fisher_encode, fc.FisherVector, {}),
    "sfv": (fc.GMM, fc.fisher_encode, fc.FisherVector, {"top_k": 5}),
    "vlad": (fc.Codebook, fc.vlad_encode, fc.VLAD, {}),
    "bow": (fc.Codebook, fc.bow_encode, fc.BagOfWords, {}),
    "scfvc": (fc.Dictionary, fc.scfvc_encode, fc.SCFVC, {}),
    "hscfvc": (fc.HybridDictionary, fc.hscfvc_encode, fc.HSCFVC, {}),
    "supc": (fc.SupervisedCoder, fc.supc_encode, fc.SupC, {}),
}


def same_vectors(ours, theirs, tolerance=0.05):
    """Near-ties fall either way in float32. Unrelated unit vectors are about 1.4 apart."""
    assert ours.shape == theirs.shape
    distance = np.median(np.linalg.norm(ours - theirs, axis=-1))
    assert distance < tolerance, f"the unit vectors are {distance:.3g} apart"


def _each(encode, sets):
    return encode(sets) if isinstance(sets, np.ndarray) else np.stack([encode(x) for x in sets])


def _layer(estimator):
    import torch

    layer = fc.nn.Encoding(estimator)

    def tensor(x):
        # The layer converts other types a piece at a time, but would compute in float64.
        rows = torch.from_numpy(x if x.flags.writeable else x.copy())
        return rows.float() if x.dtype == np.float64 else rows

    @torch.inference_mode()
    def encode(sets):
        if isinstance(sets, np.ndarray):
            return layer([tensor(sets)]).numpy()[0]
        return layer([tensor(x) for x in sets]).numpy()

    return encode


def _vlfeat_fisher(gmm):
    import vlfeat

    return lambda x: vlfeat.fisher(x, gmm.weights, gmm.means, gmm.variances)


def _vlfeat_vlad(codebook):
    import vlfeat

    return lambda x: vlfeat.vlad(x, codebook.centers)


def _faiss_nearest(codebook):
    index = import_with_old_openblas("faiss").IndexFlatL2(codebook.centers.shape[1])
    index.add(codebook.centers)
    return lambda x: (index.search(x, 1)[1][:, 0], x)


def _skimage_fisher(gmm):
    from skimage.feature import fisher_vector
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(len(gmm.weights), covariance_type="diag")
    mixture.weights_, mixture.means_, mixture.covariances_ = gmm.weights, gmm.means, gmm.variances
    mixture.precisions_cholesky_ = gmm.variances**-0.5

    def encode(x):
        u, v = fisher_vector(x, mixture, improved=True)[len(gmm.weights) :].reshape(2, -1)
        return np.concatenate([u, -v])

    return encode


# The two OMP rivals only find codes: they are spared the pooling and the normalisation.
def _spams_omp(dictionary):
    spams, atoms = import_with_old_openblas("spams"), dictionary.atoms.T.copy("F")

    def code(x):
        columns = np.asfortranarray(x.T, np.float32)
        codes = spams.omp(
            columns, atoms, L=dictionary.k, eps=0.0, lambda1=0.0, numThreads=_threads()
        )
        return SimpleNamespace(codes=codes.T)

    return code


def _sklearn_omp(dictionary):
    from sklearn.decomposition import sparse_encode

    atoms = dictionary.atoms.copy()
    options = {"gram": atoms @ atoms.T, "algorithm": "omp", "n_nonzero_coefs": dictionary.k}
    return lambda x: SimpleNamespace(codes=sparse_encode(x, atoms, **options))


def _threads():
    return fc.info()["threads"]


def residual_energy(x, codes, atoms):
    return float(((x - codes @ atoms) ** 2).sum(dtype=float) / (x**2).sum(dtype=float))


def mean_pooling(workloads, count, rows, width):
    sets = np.split(workloads.rows(count * rows, width), count)
    ones = np.ones(rows, np.float32)

    def numpy():
        sums = np.stack([ones @ x for x in sets])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    estimator = fc.MeanPooling(progress=False).fit(sets)
    return Case(partial(estimator.transform, sets), {"NumPy": lambda: numpy}, same_vectors)


_PEERS = {
    "fv": {"VLFeat": _vlfeat_fisher, "scikit-image": _skimage_fisher},
    "vlad": {"VLFeat": _vlfeat_vlad},
    "scfvc": {"SPAMS": _spams_omp, "scikit-learn": _sklearn_omp},
}


@dataclass(frozen=True)
class Encoding:
    """`sets` sets of `rows` x `width`; ragged ones have from 1 to twice `rows`."""

    encoder: str
    rows: int
    width: int
    size: int  # components, centres, atoms or codes
    sets: int = 1
    ragged: bool = False
    dtype: str = "float32"
    threads: int = 2
    through: str = "function"
    learned: bool = False  # for a dictionary, in place of training rows and the paper's steps

    def __str__(self):
        batch = f"{self.sets}{'ragged' * self.ragged}x" if self.sets > 1 else ""
        shape = f"{batch}{self.rows}x{self.width}-K{self.size}"
        extras = [self.dtype, f"{self.threads}core", self.through, "learned" * self.learned]
        usual = ("float32", "2core", "function", "")
        return "-".join([self.encoder, shape, *(e for e in extras if e not in usual)])

    def inputs(self, workloads):
        lengths = np.full(self.sets, self.rows)
        if self.ragged:
            lengths = np.random.default_rng(0).integers(1, 2 * self.rows, self.sets)
        rows = workloads.rows(int(lengths.sum()), self.width, self.dtype)
        sets = rows if self.sets == 1 else np.split(rows, lengths.cumsum()[:-1])
        if self.learned:
            return sets, workloads.learned(ENCODERS[self.encoder][0], self.width, self.size)
        scale = "uint8" if self.dtype == "uint8" else "float32"
        return sets, workloads.model(ENCODERS[self.encoder][0], self.width, self.size, scale)

    def function(self, sets, model, **more):
        _, function, _, options = ENCODERS[self.encoder]
        return partial(function, sets, model, progress=False, **options, **more)

    def estimator(self, model):
        _, _, estimator, options = ENCODERS[self.encoder]
        estimator = estimator(progress=False, **options)
        estimator.model_ = model
        return estimator

    def product(self, sets):
        """A mixture scores x and its square; a hybrid scores its coder beside its atoms."""
        rows = len(sets) if self.sets == 1 else sum(map(len, sets))
        width = self.width * (2 if self.encoder in ("fv", "sfv") else 1)
        columns = self.size + (self.size // 2 if self.encoder == "hscfvc" else 0)
        return careful.bare_product(rows, width, columns)

    def _careful(self, model):
        """For each array library, a function that sets up its encoder."""
        rivals = {
            "NumPy": lambda: getattr(careful, self.encoder)(model),
            "PyTorch": lambda: _layer(self.estimator(model)),
        }
        if isinstance(model, fc.Codebook):  # Faiss assigns, and NumPy pools.
            rivals["Faiss"] = lambda: getattr(careful, self.encoder)(model, _faiss_nearest)
        return rivals

    def case(self, workloads, *, peers=None):
        """By default, packaged peers are left out where they would take seconds to come last."""
        sets, model = self.inputs(workloads)
        rivals = {
            name: lambda make=make: partial(make(), sets)
            for name, make in self._careful(model).items()
        }
        if peers is None:
            small = self.sets * self.rows * self.width * self.size < 3e8
            peers = ["SPAMS"] * (self.sets == 1) + ["VLFeat"] * small
        for name, make in _PEERS.get(self.encoder, {}).items():
            if name in peers:
                rivals[name] = lambda make=make: partial(_each, make(model), sets)

        def check(ours, theirs):
            if not isinstance(theirs, SimpleNamespace):
                return same_vectors(ours, theirs)
            x = sets.astype(np.float32)  # OMP is another algorithm, but should fit no worse
            pursuit = residual_energy(x, fc.matching_pursuit(x, model), model.atoms)
            assert residual_energy(x, theirs.codes, model.atoms) < 1.05 * pursuit

        case = Case(self.function(sets, model), rivals, check)
        if self.through == "command":
            return self._on_files(case, sets, model, Path(tempfile.mkdtemp(dir=workloads.scratch)))
        if self.through == "estimator":
            case.ours = partial(self.estimator(model).transform, sets)
        case.product = self.product(sets)
        return case

    def _on_files(self, case, sets, model, folder):
        """From a folder of .npy files to one .npy file, inside this process for every contender."""
        from fishercore.cli import main

        (folder / "sets").mkdir()
        paths = [folder / "sets" / f"{number:06}.npy" for number in range(len(sets))]
        for path, x in zip(paths, sets, strict=True):
            np.save(path, x)
        fc.save(self.estimator(model), folder / "model.npz")
        arguments = ["encode", str(folder / "model.npz"), str(folder / "sets"), "--quiet", "-o"]
        # A new name for each call, or the command would find its work already done.
        outputs = (str(folder / f"vectors-{number}.npy") for number in itertools.count())

        def command():
            output = next(outputs)
            assert main([*arguments, output]) == 0
            return np.load(output, mmap_mode="r")

        def script(encode):
            vectors = encode([np.load(path) for path in paths])
            np.save(next(outputs), vectors)
            return vectors

        case.ours = command
        case.rivals = {
            name: lambda make=make: partial(script, make())
            for name, make in self._careful(model).items()
        }
        return case
