"""Turns ``--threads``, ``--scheduler`` and the like into the keywords of a job."""

import argparse
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from .._running.extras import require
from .._running.threads import thread_count, thread_limit


@contextmanager
def running(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    with ExitStack() as stack:
        executor = None
        if args.threads:
            # The first reaches the libraries that are loaded by now, and the second a network.
            stack.enter_context(threadpool_limits(thread_count(args.threads)))
            stack.enter_context(thread_limit(thread_count(args.threads)))
        if args.scheduler:
            distributed = require("distributed", "dask")
            client = stack.enter_context(distributed.Client(args.scheduler, set_as_default=False))
            if not client.nthreads():
                warnings.warn(f"{args.scheduler} has no workers yet; waiting for one", stacklevel=1)
                client.wait_for_workers(1)
            executor = client.get_executor(pure=False)
            executor.cores = sum(client.nthreads().values())  # For the times of an evaluation.
        try:
            yield {
                "executor": executor,
                "progress": False if args.quiet else None,
                "skip_unreadable": args.skip_unreadable,
                "key": args.key,
            }
        except Exception as error:
            if args.scheduler and isinstance(error, CancelledError | distributed.KilledWorker):
                raise OSError(f"the cluster at {args.scheduler} failed: {error!r}") from error
            raise
