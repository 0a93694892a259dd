"""Work that starts from images."""

from functools import partial

import numpy as np
from encoding_cases import same_vectors
from harness import Case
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


def assert_like_vlfeat(pipeline, paths, theirs):
    # VLFeat's fast mode is top_k=1, where the small differences in SIFT move some descriptors.
    same_vectors(encode_files(pipeline, paths, top_k=1), theirs, tolerance=0.4)


def jpeg_to_sfv(pipeline, paths):
    (_, pca), gmm = pipeline

    def vlfeat():
        import vlfeat

        return partial(vlfeat.files_to_fisher, paths, pca.mean_, pca.components_, gmm)

    def check(_, theirs):
        assert_like_vlfeat(pipeline, paths, theirs)

    return Case(partial(encode_files, pipeline, paths), {"VLFeat": vlfeat}, check)
