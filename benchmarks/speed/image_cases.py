"""Work that starts from images."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from encoding_cases import same_vectors
from harness import Case
from PIL import Image
from sklearn.pipeline import make_pipeline

import fishercore as fc


def dense_sift(workloads, size, threads):
    image = workloads.gray_image(size)
    sift = fc.DenseSIFT(scales=1, max_size=None, n_threads=threads)

    def vlfeat():
        import vlfeat

        return partial(vlfeat.dsift, image.astype(np.float32))

    def check(ours, theirs):
        assert np.median((ours * theirs).sum(1)) > 0.999

    return Case(lambda: sift.transform([image])[0], {"VLFeat": vlfeat}, check)


def fit_sfv_pipeline(workloads):
    """Five-scale SIFT, PCA to 64 and 256 components: the fitted steps before the GMM, and it."""
    paths = workloads.photographs(12)
    features = make_pipeline(fc.DenseSIFT(), fc.DescriptorPCA(64)).fit(paths)
    return features, fc.fit_gmm(features.transform(paths), 256, max_iter=5, progress=False)


def encode_files(pipeline, paths, top_k=5, **options):
    features, gmm = pipeline
    return fc.fisher_encode(features.transform(paths), gmm, top_k=top_k, progress=False, **options)


def jpeg_to_sfv(pipeline, paths):
    (_, pca), gmm = pipeline

    def vlfeat():
        import vlfeat
        from threadpoolctl import ThreadpoolController

        pools = ThreadpoolController()
        mean, matrix = pca.mean_.astype(np.float32), pca.components_.T.astype(np.float32)

        def encode(path):
            with Image.open(path) as image:
                gray = image.convert("F")
            sizes = [[round(n * 2 ** (-s / 2)) for n in gray.size] for s in range(5)]
            scaled = [gray.resize(s, Image.Resampling.BILINEAR) for s in sizes if min(s) > 24]
            x = np.vstack([vlfeat.dsift(np.asarray(level)) for level in scaled])
            x = x @ matrix - mean @ matrix
            return vlfeat.fisher(x, gmm.weights, gmm.means, gmm.variances, fast=True)

        def encode_all():
            # One image to a core beats VLFeat's own threads, which its SIFT does not use.
            vlfeat.set_threads(1)
            with pools.limit(limits=1), ThreadPoolExecutor(2) as pool:
                return np.stack(list(pool.map(encode, paths)))

        return encode_all

    def check(_, theirs):
        # VLFeat's fast mode is top_k=1, where the small differences in SIFT move some descriptors.
        same_vectors(encode_files(pipeline, paths, top_k=1), theirs, tolerance=0.4)

    return Case(partial(encode_files, pipeline, paths), {"VLFeat": vlfeat}, check)
