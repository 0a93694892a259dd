"""HSCFVC against SCFVC where most descriptors are background, as with --backgrounds."""

from typing import Any

from .experiment import Experiment
from .methods import Method
from .report import Rows

NO_INTRA = {"intra": False}
SHORT = {"k1": 5, "k2": 2}

# The best of each in `tuning`, on the composed birds.
BEST_SCFVC = Method("scfvc", {"n_atoms": 100, "k": 3}, NO_INTRA)
BEST_HSCFVC = Method("hscfvc", SHORT | {"focus": 0.5}, NO_INTRA)


def tuning(run: Experiment) -> Rows:
    """Every setting that was tried for either encoder in clutter."""
    for method in (*_scfvc_settings(), *_hscfvc_settings()):
        yield method.encoder.upper(), _described(method), run.fold_scores(method)


def focus(run: Experiment) -> Rows:
    """Weighting each descriptor by its supervised code, with the other defaults."""
    for value in (0.0, 0.5, 1.0, 2.0):
        yield "HSCFVC", value, run.fold_scores(Method("hscfvc", {"focus": value}))


def margin(run: Experiment) -> Rows:
    """HSCFVC's lead over SCFVC, with the defaults and with both tuned for clutter."""
    for method in (
        Method("scfvc"),
        Method("scfvc", {"k": 3}, NO_INTRA),  # The best that is as long as HSCFVC.
        BEST_SCFVC,
        Method("hscfvc"),
        Method("hscfvc", {"focus": 1.0}),
        BEST_HSCFVC,
    ):
        yield method.encoder.upper(), _described(method), run.test_scores(method)


def _scfvc_settings() -> list[Method]:
    poolings: list[dict[str, Any]] = [{"power": 0.35}, {"power": 0.75}, {"pooling": "gmp"}]
    return [
        *(Method("scfvc", {"k": k}) for k in (5, 10)),
        *(Method("scfvc", {"k": k}, NO_INTRA) for k in (2, 3, 5, 10, 20)),
        *(Method("scfvc", {"k": 5}, NO_INTRA | pooling) for pooling in poolings),
        *(Method("scfvc", {"n_atoms": n, "k": 5}, NO_INTRA) for n in (25, 50, 100, 400)),
        BEST_SCFVC,
    ]


def _hscfvc_settings() -> list[Method]:
    def focused(fit: Any = (), encode: Any = (), coder: Any = ()) -> Method:
        return Method("hscfvc", {"focus": 1.0, **dict(fit)}, dict(encode), dict(coder))

    sizes = [{"n_discriminative": m, "n_residual": n} for m, n in ((50, 50), (150, 50))]
    return [
        *(focused({"focus": value}) for value in (0.0, 0.5, 1.0, 2.0)),
        *(focused({"focus": value}, NO_INTRA) for value in (0.0, 1.0, 2.0)),
        *(focused(encode=NO_INTRA | {"power": power}) for power in (0.35, 0.75)),
        focused(encode={"parts": ("discriminative",)}),
        focused({"lam": 128, "code_scale": 0.025}),
        focused(coder={"n_steps": 300}),
        focused(coder={"learning_rate": 0.02}),
        focused(SHORT),
        *(focused(SHORT | {"focus": value}, NO_INTRA) for value in (0.0, 0.5, 1.0)),
        focused(SHORT, NO_INTRA | {"power": 0.35}),
        focused(SHORT, NO_INTRA | {"pooling": "gmp"}),
        focused(SHORT | {"residual_weight": 0.5}, NO_INTRA),
        *(focused(SHORT | size, NO_INTRA) for size in sizes),
    ]


def _described(method: Method) -> str:
    coder = {f"the coder's {name}": value for name, value in method.coder.items()}
    options = method.fit | method.encode | coder
    return ", ".join(f"{name}={value}" for name, value in options.items()) or "the defaults"
