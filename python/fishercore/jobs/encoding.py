"""Writes one row of a ``.npy`` file for each input, resumably."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .._options import one_of
from .._running.files import prepare_file
from ..datasets import list_files
from ..errors import InputError, SetError, UnreadableFileError
from ..estimators.passes import Running
from ..estimators.stages import Stages, run_stages
from .inputs import Reading
from .resumable import Job, Journal, resume
from .saved import open_model


class EncodedFiles(NamedTuple):
    job: Job
    was_finished: bool  # Before this call.


def encode_files(
    model: str | os.PathLike[str],
    inputs: Iterable[Any],
    output: str | os.PathLike[str],
    *,
    dtype: str = "float32",
    overwrite: bool = False,
    device: str | None = None,
    page: int | None = None,
    key: str | None = None,
    path_column: str = "path",
    root: str | os.PathLike[str] | None = None,
    skip_unreadable: bool = False,
    on_resume: Callable[[int, int], None] | None = None,
    **running: Any,
) -> EncodedFiles:
    """Write each file's vector to `output`, going on from where the same job last stopped.

    Parameters
    ----------
    model : path
        A file from `save`. The vectors are those that its classifier takes, if it has one.
    inputs : paths
        Files, folders, and CSVs with a ``path`` column.
    output : path
        ``OUT.npy``. ``OUT.inputs.json`` names the file of each row.
    dtype : {"float32", "float16"}
    overwrite : bool
        Replace another job's output, or discard its unfinished work.
    device, page
        Of the features.
    path_column, root
        A CSV's column of files, and where its paths start. By default that is its folder.
    on_resume : callable, optional
        Is told how many of how many inputs were done before.
    key, skip_unreadable, progress, n_threads, executor
        As in `fit_files`.
    """
    output, files = Path(output), list_files(inputs, path_column=path_column, root=root)
    if output.suffix.lower() != ".npy":
        raise InputError(f"the output's name must end in .npy, got {output}")
    prepare_file(output, [Path(model), *files])
    with open(model, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if key is not None or page is not None:
        digest += f" {key} {page}"
    job = Job(
        output,
        digest,
        list(map(os.path.abspath, files)),
        one_of("float32", "float16")(dtype, "dtype"),
    )
    if not overwrite and job.is_finished():
        if not (job.folder / "rows").exists():  # what a kill at the very end left behind
            shutil.rmtree(job.folder, ignore_errors=True)
        return EncodedFiles(job, True)
    if output.exists() and not overwrite:
        raise InputError(
            f"{output} exists, and is not the output of this model and these inputs; "
            "choose another --output, or add --overwrite to replace it"
        )
    stages = open_model(model, device, page)
    reading = Reading(stages.features, key, skip_unreadable)
    reading.check_kinds(job.inputs)
    with resume(job, overwrite) as journal:
        if journal.done and on_resume:
            on_resume(journal.done, len(files))
        try:
            _encode_rest(stages, job.inputs, journal, reading, Running(**running))
        except (OSError, KeyboardInterrupt, UnreadableFileError) as error:
            error.add_note(f"run the command again to resume from {job.folder}")
            raise
    return EncodedFiles(job, False)


def _encode_rest(
    stages: Stages, files: list[str], journal: Journal, reading: Reading, running: Running
) -> None:
    reading.check_present(files[journal.done :])
    # A network's bits may depend on its batch, so a batch that was cut short is run again whole.
    repeated = journal.done % getattr(stages.features, "batch_size", 1)
    outcomes = run_stages(
        {"": stages}, reading.sets(files[journal.done - repeated :]), running, predict=False
    )
    for outputs, error, _ in islice(outcomes, repeated, None):
        if error is not None:
            reading.leave_out(error)
        try:
            journal.append(outputs[0] if outputs else None)
        except SetError as overflow:
            overflow.set, overflow.file = journal.done, files[journal.done]
            raise
