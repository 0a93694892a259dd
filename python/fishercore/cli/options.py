"""The commands and their options."""

import argparse
import math
import textwrap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ..encoders import METHODS

_ENCODERS = ", ".join(
    ["auto (the default)", *(n for m in METHODS.values() for n in (m.name, *m.presets)), "cls"]
)
_DATA = "a folder with one subfolder per class, or a CSV with the columns path and label"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see '{self.prog} --help')\n")

    def format_help(self) -> str:
        if self.get_default("set") is None:
            return super().format_help()
        from ..jobs.building import settable_by_name  # Slow to import, so only when it is shown.

        lines = [
            textwrap.fill(
                ", ".join(names), 79, initial_indent=f"  {owner:9}", subsequent_indent=" " * 11
            )
            for owner, names in settable_by_name().items()
        ]
        return "\n".join([super().format_help(), "names that --set takes:", *lines, ""])


def _between(kind: type, low: float, high: float, wanted: str) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low < kind(text) < high:
            raise argparse.ArgumentTypeError(f"must be {wanted}, got {text}")
        return kind(text)

    return number


_COUNT = _between(int, 0, 2**63, "1 or more")
_WHOLE = _between(int, -1, 2**32, "from 0 to 2**32 - 1")
_POSITIVE = _between(float, 0, math.inf, "positive")


def _value(text: str) -> Any:
    if "," in text:
        return tuple(_value(part.strip()) for part in text.strip("()[]").split(",") if part.strip())
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not value:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, got {text}")
    return name.strip(), _value(value.strip())


def _add_learning(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("learning").add_argument
    add(
        "--features",
        metavar="NAME",
        help="sift (the default for images), or a network's Hugging Face name or local folder",
    )
    add("--device", help="where a network runs, such as cuda (default: cpu)")
    add("--pca", type=_WHOLE, metavar="N", help="PCA to N, or 0 for none (default: 64 after sift)")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the encoder (n_components=64) or the features (features.step=8)",
    )
    add("--pyramid", action="store_true", help="pool in cells of the image too: 1x1, 2x2 and 3x1")
    add(
        "--task",
        choices=["classification", "regression"],
        help="regression takes the labels as numbers",
    )
    add("--label-column", metavar="NAME", help="a CSV's column of labels (default: label)")
    add(
        "--group-column",
        metavar="NAME",
        help="files that agree in it, such as a patient's, are held out together (default: group)",
    )
    add("--max-descriptors", type=_COUNT, metavar="N", help="size of the training sample")
    add("--C", type=_POSITIVE, help="the SVM's weight of the loss (default: 10)")
    add("--seed", type=_WHOLE, default=0, help="seed of every random choice (default: 0)")


def _add_model_and_inputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a file from 'fishercore fit' or fishercore.save")
    add("inputs", type=Path, nargs="+", help="images, files of descriptors, folders, CSVs of paths")
    add("--device", help="where a network runs, such as cuda (default: cpu)")


def _add_running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add(
        "--path-column",
        default="path",
        metavar="NAME",
        help="a CSV's column of files (default: path)",
    )
    add("--root", type=Path, metavar="DIR", help="where a CSV's paths start (default: its folder)")
    add("--key", metavar="NAME", help="the array of descriptors, in files with several")
    add("--page", type=_WHOLE, metavar="N", help="the page, from 0, of images with several")
    add = parser.add_argument_group("running").add_argument
    add("--skip-unreadable", action="store_true", help="leave out and list undecodable files")
    add("--threads", type=_COUNT, metavar="N", help="threads to use (default: every core)")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers can read the files")
    add("--quiet", action="store_true", help="show no progress bars")
    add("--traceback", action="store_true", help="show where an error was raised")


def _add_searching(command: Callable[[str, str, str], argparse.ArgumentParser]) -> None:
    inputs = "images, files of descriptors, folders, CSVs of paths"
    index = command("index", "searching", "make files searchable; run it again to update")
    add = index.add_argument
    add("inputs", type=Path, nargs="+", help=inputs)
    add("-o", "--output", type=Path, required=True, metavar="INDEX", help="the index's folder")
    add("--features", metavar="NAME", help="sift (the default for images), or a network")
    add("--match", choices=["same", "kind"], help="this very thing (the default), or its kind")
    add("--model", type=Path, metavar="MODEL.npz", help="use a model from 'fishercore fit'")
    add("--prune", action="store_true", help="drop every file that is not among these inputs")
    add("--overwrite", action="store_true", help="describe every file again, with these options")
    _add_running(index)

    search = command("search", "searching", "print the indexed files most like each query as CSV")
    duplicates = command("duplicates", "searching", "print an index's groups of copies as CSV")
    for each in (search, duplicates):
        each.add_argument("index", type=Path, help="a folder from 'fishercore index'")
        each.add_argument("--html", type=Path, metavar="FILE", help="write a page of thumbnails")
    for each in (index, search):
        each.add_argument("--device", help="where a network runs, such as cuda (default: cpu)")
    add = search.add_argument
    add("queries", type=Path, nargs="+", help=inputs)
    add("-k", type=_COUNT, default=10, help="results for each query (default: 10)")
    add("--upright", action="store_true", help="do not also try each picture on its sides")
    _add_running(search)
    add = duplicates.add_argument
    add(
        "--threshold",
        type=_between(float, 0, 1 + 1e-9, "above 0 and at most 1"),
        metavar="SCORE",
        help="the least score of two copies (default: derived from the index)",
    )
    add("--traceback", action="store_true", help="show where an error was raised")


def make_parser() -> argparse.ArgumentParser:
    """Build the parser; each command is the function of its name in its module."""
    parser = _Parser(prog="fishercore", description="Fisher vectors, from images to classifiers.")
    parser.set_defaults(traceback=False)
    parser.add_argument("--version", action="version", version=f"fishercore {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(module=module)
        return own

    command("demo", "demo", "learn, encode and classify bundled digits")

    fit = command(
        "fit", "learning", "learn a classifier, or without labels an encoder, and save it"
    )
    add = fit.add_argument
    add("train", type=Path, help=_DATA)
    add("-o", "--output", type=Path, required=True, metavar="MODEL.npz", help="the file to write")
    add("--encoder", metavar="NAME", help=_ENCODERS)
    add("--overwrite", action="store_true", help="replace an existing model file")
    _add_learning(fit)

    encode = command("encode", "applying", "write one vector per file; run it again to resume")
    _add_model_and_inputs(encode)
    add = encode.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT.npy", help="the file to write")
    add("--dtype", choices=["float32", "float16"], default="float32", help="(default: float32)")
    add("--overwrite", action="store_true", help="replace finished or conflicting work")

    predict = command("predict", "applying", "print each file's label as CSV")
    _add_model_and_inputs(predict)
    add = predict.add_argument
    add("--json", type=Path, metavar="FILE", help="write the labels and scores as JSON")
    add(
        "--top",
        type=_COUNT,
        metavar="N",
        help="print the N likeliest labels, with their probabilities",
    )
    add(
        "--reject",
        type=_between(float, -1e-9, 1 + 1e-9, "from 0 to 1"),
        metavar="P",
        help="leave the label empty if its probability is under P",
    )
    add("--heatmaps", type=Path, metavar="DIR", help="draw what each image's label rests on")

    evaluate = command("evaluate", "learning", "compare encoders by accuracy and time")
    add = evaluate.add_argument
    add("train", type=Path, help=_DATA)
    split = evaluate.add_mutually_exclusive_group().add_argument
    split("--test", type=Path, help="the test set, in either form")
    split(
        "--test-fraction",
        type=_between(float, 0, 1, "between 0 and 1"),
        default=0.3,
        metavar="F",
        help="share of each class to hold out without --test (default: 0.3)",
    )
    split(
        "--folds",
        type=_COUNT,
        metavar="N",
        help="cross-validate, so that every file is held out once",
    )
    add("--encoder", metavar="NAME,...", help=f"{_ENCODERS}, or all the single ones")
    add(
        "--predictions", type=Path, metavar="FILE.csv", help="write each held-out file's prediction"
    )
    add("--html", type=Path, metavar="FILE", help="write a page with the confusions and mistakes")
    add("--json", type=Path, metavar="FILE", help="write the results as JSON")
    add("--plots", type=Path, metavar="DIR", help="draw accuracy against time, and confusions")
    _add_learning(evaluate)

    for each in (fit, encode, predict, evaluate):
        _add_running(each)
    _add_searching(command)
    command("info", "demo", "print the version, instruction set and threads")
    return parser
