"""The supervised coder's training in PyTorch, with the same batches, steps and optimiser."""

import torch
from torch.nn import functional

import fishercore as fc
from fishercore.learning import coder as recipe


def fit(sets, labels, n_codes, steps):
    """`sets` is one (count, rows, width) array, which spares PyTorch any ragged bookkeeping."""
    torch.manual_seed(0)
    x, labels = torch.from_numpy(sets), torch.from_numpy(labels)
    count, rows, width = x.shape
    origin = x.mean((0, 1))
    x = (x - origin).view(-1, width)
    scale = x.norm() / len(x) ** 0.5
    x /= scale
    coder, classifier = torch.nn.Linear(width, n_codes), torch.nn.Linear(n_codes, labels.max() + 1)
    torch.nn.init.normal_(coder.weight, std=0.1)
    torch.nn.init.zeros_(coder.bias)
    groups = [
        {"params": coder.parameters(), "lr": 2e-3},
        {"params": classifier.parameters(), "lr": recipe.CLASSIFIER_RATE},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    kept = min(recipe.MAX_ROWS, round(recipe.ROW_FRACTION * rows))
    for _ in range(steps):
        chosen = torch.randperm(count)[: recipe.BATCH_SETS]
        picks = chosen[:, None] * rows + torch.rand(len(chosen), rows).argsort(1)[:, :kept]
        codes = coder(x.index_select(0, picks.view(-1))).relu_().view(*picks.shape, -1)
        vectors = functional.normalize((codes.mean(1) + recipe.ROOT_OFFSET).sqrt())
        optimizer.zero_grad()
        functional.cross_entropy(recipe.LOGIT_GAIN * classifier(vectors), labels[chosen]).backward()
        optimizer.step()
        schedule.step()
    weights = coder.weight.detach() / scale
    return fc.SupervisedCoder(weights.numpy(), (coder.bias.detach() - weights @ origin).numpy())
