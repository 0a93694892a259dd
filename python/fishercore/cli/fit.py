"""``fishercore fit``: from a labelled data set to a saved pipeline."""

import argparse

import numpy as np
from sklearn.pipeline import make_pipeline

from ..datasets import read_dataset
from ..storage import save
from .inputs import readable_part
from .outputs import prepare_file
from .running import running
from .training import Training
from .vectors import spooling


def run(args: argparse.Namespace) -> None:
    """Learn the features' PCA, the encoder and the SVM, and save them as one pipeline."""
    data = read_dataset(args.train)
    prepare_file(args.output, [args.train, *data.paths])
    if args.output.exists() and not args.overwrite:
        raise ValueError(f"{args.output} exists; add --overwrite to replace it")
    training = Training(args, [args.encoder.lower()], data.paths)
    with running(args) as runner, spooling(1) as spool:
        data = readable_part(data, runner, args.skip_unreadable)
        labels = data.labels
        sets = training.learn(data, labels, runner)
        spool.extend(training.vectorizer.stream(sets, data.paths, runner))
        svm = training.classifier(spool.matrix(0), labels)
    if data.multilabel:
        svm.label_names_ = np.array(data.classes)
    features = [training.features] if training.features else []
    steps = [*features, *training.projections, *training.encoders.values(), svm]
    save(make_pipeline(*steps), args.output)
    print(f"Learned {len(data.classes)} classes from {len(data.paths)} files: {args.output}")
