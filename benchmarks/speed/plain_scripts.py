"""What one writes without fishercore: `python plain_scripts.py COMMAND MODEL FOLDER [OUT]`.

Each command imports only what it needs, since its time runs from the start of the process.
"""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

NETWORK, BATCH = "facebook/dinov2-small", 8


def class_tokens(paths):
    import torch
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(NETWORK, backend="pil")
    model = AutoModel.from_pretrained(NETWORK).eval()
    tokens = []
    with torch.inference_mode():
        for start in range(0, len(paths), BATCH):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
            tokens.append(model(**processor(images, return_tensors="pt")).pooler_output)
    return torch.nn.functional.normalize(torch.cat(tokens)).numpy()


def fit(model, paths):
    from sklearn.linear_model import LogisticRegression

    labels = [path.parent.name for path in paths]
    classifier = LogisticRegression(C=100, max_iter=1000).fit(class_tokens(paths), labels)
    model.write_bytes(pickle.dumps(classifier))


def predict(model, paths):
    labels = pickle.loads(model.read_bytes()).predict(class_tokens(paths))
    print("path,label", *(f"{p},{label}" for p, label in zip(paths, labels, strict=True)), sep="\n")


def encode_images(model, paths, out):
    import vlfeat

    arrays = SimpleNamespace(**np.load(model))
    np.save(out, vlfeat.files_to_fisher(paths, arrays.mean, arrays.axes, arrays))


def encode_sets(model, paths, out):
    import careful

    encode = careful.sfv(SimpleNamespace(**np.load(model)))
    np.save(out, encode([np.load(path) for path in paths]))


if __name__ == "__main__":
    command, model, folder, *out = sys.argv[1:]
    globals()[command](Path(model), sorted(Path(folder).glob("*/*")), *out)
