"""Where a command's work runs: on this machine's threads or on a Dask cluster."""

import argparse
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from .. import _core
from .._executor import map_sets
from .._extras import require
from .._progress import progress_bar


@dataclass(frozen=True)
class Runner:
    """The options that change how work is done, but not its result."""

    cores: int
    executor: Executor | None
    progress: bool | None

    def map(
        self, function: Callable[..., Any], sets: Sequence[Any], title: str, **options: Any
    ) -> Iterator[Any]:
        """Yield the results of `map_sets` under a progress bar."""
        results = map_sets(function, sets, executor=self.executor, **options)
        with closing(results), progress_bar(self.progress, len(sets), title) as bar:
            for result in results:
                yield result
                bar.update(1)


@contextmanager
def running(args: argparse.Namespace) -> Iterator[Runner]:
    """Apply ``--threads``, ``--scheduler`` and ``--quiet``.

    Enter it once a network is loaded: the limit reaches only the libraries imported by then.
    """
    with ExitStack() as stack:
        if args.threads:
            stack.enter_context(threadpool_limits(_core.thread_count(args.threads)))
        cores, executor = _core.thread_count(0), None
        if args.scheduler:
            distributed = require("distributed", "dask")
            client = stack.enter_context(distributed.Client(args.scheduler, set_as_default=False))
            if not client.nthreads():
                warnings.warn(f"{args.scheduler} has no workers yet; waiting for one", stacklevel=1)
                client.wait_for_workers(1)
            cores, executor = sum(client.nthreads().values()), client.get_executor(pure=False)
        try:
            yield Runner(cores, executor, False if args.quiet else None)
        except Exception as error:
            if args.scheduler and isinstance(error, CancelledError | distributed.KilledWorker):
                raise OSError(f"the cluster at {args.scheduler} failed: {error!r}") from error
            raise
