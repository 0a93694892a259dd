"""Does fine-tuning an encoder beat the frozen one on held-out images?

    python examples/fine_tune.py DATA.npz

The file holds `train` and `test`, each of shape (images, descriptors, width), and `train_labels`
and `test_labels`. The layer is tuned under a softmax classifier, and converted back. Both encoders
then run on the C++ cores, and are judged by the same linear SVM.
"""

import argparse

import numpy as np
import torch
from sklearn.metrics import balanced_accuracy_score

import fishercore as fc

BATCH = 32
LOGIT_GAIN = 30  # Unit vectors give logits too small for a confident softmax.


def fine_tuned(estimator, sets, labels, epochs, rate):
    layer = fc.nn.Encoding(estimator, trainable=True)
    x = torch.from_numpy(sets)
    y = torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    head = torch.nn.Linear(layer.out_features, int(y.max()) + 1)
    # Adam's steps have no unit, so each array's rate follows its own size.
    groups = [
        {"params": [each], "lr": rate * (each.detach().square().mean().sqrt().item() or 1)}
        for each in layer.parameters()
    ]
    optimizer = torch.optim.Adam([*groups, {"params": head.parameters(), "lr": 1e-3}])
    for _ in range(epochs):
        for chosen in torch.randperm(len(x)).split(BATCH):
            logits = LOGIT_GAIN * head(layer(x[chosen]))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, y[chosen]).backward()
            optimizer.step()
    return layer.to_estimator()


def score(estimator, data):
    svm = fc.LinearSVM().fit(estimator.transform(data["train"]), data["train_labels"])
    predicted = svm.predict(estimator.transform(data["test"]))
    return 100 * balanced_accuracy_score(data["test_labels"], predicted)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="an .npz file of descriptors and labels")
    parser.add_argument("--encoder", choices=["FisherVector", "VLAD", "SCFVC"], default="SCFVC")
    parser.add_argument("--size", type=int, default=16, help="components, centres or atoms")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--rate", type=float, default=0.01)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args(arguments)
    with np.load(args.data) as file:
        data = dict(file)
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        frozen = getattr(fc, args.encoder)(args.size, random_state=seed).fit(data["train"])
        tuned = fine_tuned(frozen, data["train"], data["train_labels"], args.epochs, args.rate)
        print(f"seed {seed}: frozen {score(frozen, data):.1f}, tuned {score(tuned, data):.1f}")


if __name__ == "__main__":
    main()
