"""What one writes without fishercore: `python plain_fit.py FOLDER` fits on DINOv2's class token."""

import sys
from pathlib import Path

import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

NETWORK, BATCH = "facebook/dinov2-small", 8

paths = sorted(Path(sys.argv[1]).glob("*/*"))
processor = AutoImageProcessor.from_pretrained(NETWORK, backend="pil")
model = AutoModel.from_pretrained(NETWORK).eval()
tokens = []
with torch.inference_mode():
    for start in range(0, len(paths), BATCH):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
        tokens.append(model(**processor(images, return_tensors="pt")).pooler_output)
vectors = torch.nn.functional.normalize(torch.cat(tokens)).numpy()
LogisticRegression(C=100, max_iter=1000).fit(vectors, [path.parent.name for path in paths])
