"""How the defaults were chosen: by cross-validation, which never reads the test split."""

from dataclasses import replace

from .experiment import Experiment
from .features import ROWS_AT_224
from .methods import PAPER, TUNED_SCFVC, Method, as_in_paper, fv
from .report import Rows

RIDGES = (0.1, 1, 10, 100, 1000)


def ridge(run: Experiment) -> Rows:
    """The ridge of generalized max pooling; with VGG, at 224 px only."""
    rows = _one_scale(run)
    encoders = {
        "FV": fv(100, run.width),
        "VLAD": Method("vlad", {"n_centers": 64}),
        "SCFVC": as_in_paper("scfvc"),
        "HSCFVC": as_in_paper("hscfvc"),
    }
    for name, method in encoders.items():
        yield name, "sum pooling", run.fold_scores(replace(method, rows=rows))
        for value in RIDGES:
            pooled = replace(method, rows=rows, encode={"pooling": "gmp", "ridge": value})
            yield name, str(value), run.fold_scores(pooled)


def steps(run: Experiment) -> Rows:
    """The pursuit's steps, from the ranges that Liu et al. searched."""
    for k in (10, 20, 30, 40):
        yield "SCFVC", k, run.fold_scores(Method("scfvc", {"k": k}))
    for k1 in (10, 20, 30):
        yield "HSCFVC", k1, run.fold_scores(as_in_paper("hscfvc", k1=k1))


def leads(run: Experiment) -> Rows:
    """Attempts to widen HSCFVC's lead, one change at a time; with VGG, at 224 px only."""
    shared = {
        "the paper's settings": {},
        "no intra": {"encode": {"intra": False}},
        "intra before power": {"power_last": True},
        "GMP": {"encode": {"pooling": "gmp"}},
    }
    hybrid = {
        "residual_weight=0.5": {"fit": {"residual_weight": 0.5}},
        "lam=0": {"fit": {"lam": 0}},
        "lam=2, code_scale=0.15": {"fit": {"lam": 2, "code_scale": 0.15}},
        "code_scale=1": {"fit": {"code_scale": 1}},
        "untrained coder": {"coder": {"n_steps": 1}},
        "sparser coder (learning_rate=0.02)": {"coder": {"learning_rate": 0.02}},
        "half the images: the SVM's are the coder's": {"svm_half": 0},
        "half the images: the SVM's are new to the coder": {"svm_half": 1},
    }
    for encoder, changes in (("scfvc", shared), ("hscfvc", shared | hybrid)):
        for name, change in changes.items():
            method = Method(encoder, rows=_one_scale(run), **change)
            method = replace(method, fit=PAPER[encoder] | method.fit)
            yield encoder.upper(), name, run.fold_scores(method)


def finalists(run: Experiment) -> Rows:
    """The leads that helped, combined."""
    for k in (20, 10, 5):
        yield "SCFVC", f"k={k}", run.fold_scores(Method("scfvc", {"k": k}))
    for k in (10, 5):
        method = Method("scfvc", {"k": k}, {"intra": False})
        yield "SCFVC", f"k={k}, no intra", run.fold_scores(method)
    for k1, k2, lam, scale in [
        (20, 10, 0.5, 0.3),
        (10, 5, 2, 0.15),
        (10, 5, 8, 0.1),
        (10, 5, 32, 0.05),
    ]:
        method = as_in_paper("hscfvc", k1=k1, k2=k2, lam=lam, code_scale=scale)
        yield "HSCFVC", f"{k1=}, {k2=}, {lam=}, code_scale={scale}", run.fold_scores(method)


def defaults(run: Experiment) -> Rows:
    """The defaults against the paper's settings, to show on other data that they do no harm."""
    for encoder in ("scfvc", "hscfvc"):
        yield encoder.upper(), "the paper's", run.fold_scores(as_in_paper(encoder))
        yield encoder.upper(), "the defaults", run.fold_scores(Method(encoder))
    yield "SCFVC", "k=5, no intra", run.fold_scores(TUNED_SCFVC)


def _one_scale(run: Experiment) -> int | None:
    return ROWS_AT_224 if run.features == "vgg" else None
