"""``fishercore encode``: one row of a ``.npy`` file for each input, resumably."""

import argparse
import hashlib
import os
import shutil
import sys
from itertools import islice
from pathlib import Path

import numpy as np

from ..datasets import list_files
from .inputs import SKIP_HINT, UNREADABLE, as_lazy_sets, check_kind, readable
from .outputs import prepare_file
from .resumable import Job, RowWriter, resume
from .running import Runner, running
from .saved import SavedModel, load_model


def run(args: argparse.Namespace) -> None:
    """Write the vectors, going on from where an earlier run of the same job stopped."""
    job = _job(args)
    if not args.overwrite and job.is_finished():
        if not (job.folder / "rows").exists():  # what a kill at the very end left behind
            shutil.rmtree(job.folder, ignore_errors=True)
        print(f"{job.output} is already finished")
        return
    if job.output.exists() and not args.overwrite:
        raise ValueError(
            f"{job.output} exists, and is not the output of this model and these inputs; "
            "choose another --output, or add --overwrite to replace it"
        )
    model = load_model(args.model, args.device)
    check_kind(model.features, [Path(file) for file in job.inputs])
    with running(args) as runner, resume(job, args.overwrite) as writer:
        if writer.done:
            print(f"fishercore: resuming after {writer.done} of {len(job.inputs)}", file=sys.stderr)
        try:
            _encode_rest(model, job, writer, runner, args.skip_unreadable)
        except (OSError, KeyboardInterrupt, *UNREADABLE) as error:
            if isinstance(error, UNREADABLE):
                error.add_note(SKIP_HINT)
            error.add_note(f"run the command again to resume from {job.folder}")
            raise
    count, width = np.load(job.output, mmap_mode="r").shape
    skipped = f", {len(job.inputs) - count} left out" if count < len(job.inputs) else ""
    print(f"Wrote {count} x {width} {job.dtype}{skipped}: {job.output}, {job.listing}")


def _job(args: argparse.Namespace) -> Job:
    if args.output.suffix.lower() != ".npy":
        raise ValueError(f"the output's name must end in .npy, got {args.output}")
    files = list_files(args.inputs)
    prepare_file(args.output, [args.model, *files])
    with open(args.model, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Job(args.output, digest, [os.path.abspath(file) for file in files], args.dtype)


def _encode_rest(
    model: SavedModel, job: Job, writer: RowWriter, runner: Runner, skip: bool
) -> None:
    rest = [Path(file) for file in job.inputs[writer.done :]]
    kept = set(readable(rest, runner, skip) if skip else range(len(rest)))
    # A network's bits depend on its batch, so a batch that was cut short is run again whole.
    written = writer.written()
    repeated = len(written) % getattr(model.features, "batch_size", 1)
    files = [*map(Path, written[len(written) - repeated :]), *(rest[i] for i in sorted(kept))]
    stream = model.vectorizer.stream(as_lazy_sets(model.features, files), files, runner)
    fresh = islice(stream, repeated, None)
    for position in range(len(rest)):
        writer.append(next(fresh).vectors[0] if position in kept else None)
    next(fresh, None)  # lets the progress bar end
