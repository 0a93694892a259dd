"""Rerun the experiments of Liu et al. and Lu et al., and write their tables and figures."""

import argparse
import shlex
from pathlib import Path

from . import clutter, liu, lu, tuning
from .experiment import Experiment
from .features import EXTRACTORS
from .report import VALIDATION, Study

STUDIES = {
    "comparison": Study(liu.comparison, "Settings"),
    "error-by-width": Study(liu.error_by_width, "Width", "Mean distance"),
    "error-by-size": Study(liu.error_by_size, "Components or atoms", "Mean distance"),
    "accuracy-by-width": Study(liu.accuracy_by_width, "Width"),
    "equal-length": Study(liu.equal_length, "Size x width"),
    "atoms": Study(liu.atoms, "Atoms"),
    "lambda": Study(liu.guidance, "lam"),
    "parts": Study(liu.parts, "Part"),
    "lasso": Study(liu.lasso, "Solver"),
    "regions": Study(liu.regions, "Settings"),
    "clutter-tuning": Study(clutter.tuning, "Settings", VALIDATION),
    "focus": Study(clutter.focus, "focus", VALIDATION),
    "margin": Study(clutter.margin, "Settings"),
    "sparse": Study(lu.headline, "Size", digits=2),
    "sparse-accuracy": Study(lu.accuracy, "K"),
    "sparse-time": Study(lu.encoding_time, "K", "ms per image", digits=2),
    "similarity": Study(lu.similarity, "Size", "Correlation", digits=3),
    "sparse-gmp": Study(lu.max_pooling, "Pooling"),
    "ridge": Study(tuning.ridge, "ridge", VALIDATION),
    "steps": Study(tuning.steps, "k or k1", VALIDATION),
    "leads": Study(tuning.leads, "Change", VALIDATION),
    "finalists": Study(tuning.finalists, "Settings", VALIDATION),
    "defaults": Study(tuning.defaults, "Settings", VALIDATION),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.studies",
        description=__doc__,
        epilog="\n".join(f"{name:18} {study.title}" for name, study in STUDIES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("data", type=Path, help="CUB-200-2011, MIT-67, VOC, train/ and test/, or class folders")
    add("studies", nargs="+", choices=STUDIES, metavar="study", help="any of those below")
    add("--features", choices=EXTRACTORS, default="vgg", help="default: vgg")
    add("--classes", metavar="REGEX", help="keep only the classes whose name matches")
    add("--per-class", type=int, metavar="N", help="keep N images of a class in each split")
    add("--backgrounds", type=Path, metavar="FOLDER", help="paste the images into its photographs")
    add("--seeds", type=int, default=3, help="runs of each test score (default: 3)")
    add("--cache", type=Path, default=Path("study-cache"), help="for features, models and scores")
    add("--out", type=Path, default=Path("study-results"), help="for tables and figures")
    return parser


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(arguments)
    for name, count in {"--seeds": args.seeds, "--per-class": args.per_class}.items():
        if count is not None and count < 1:
            parser.error(f"{name} must be at least 1")
    root = args.data.resolve()
    try:
        images = args.classes, args.per_class, args.backgrounds
        run = Experiment(root, args.features, args.cache / root.name, args.seeds, *images)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    options = ["--features", args.features, "--seeds", str(args.seeds)]
    options += ["--classes", args.classes] if args.classes else []
    options += ["--per-class", str(args.per_class)] if args.per_class else []
    options += ["--backgrounds", args.backgrounds.resolve().name] if args.backgrounds else []
    suffix = args.features + ("-composed" if args.backgrounds else "")
    for name in args.studies:
        command = f"{parser.prog} {shlex.join([root.name, name, *options])}"
        STUDIES[name].run(run, args.out / f"{name}-{suffix}", command)


if __name__ == "__main__":
    main()
