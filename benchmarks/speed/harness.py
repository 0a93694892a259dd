"""Time fishercore and its rivals side by side, and judge the times against targets."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import median

import environment

OURS, PRODUCT, BEST = "fishercore", "bare product", "best rival"
OVERHEAD = "overhead"  # the kind of result that compares fishercore with itself
VARIANT = "variants"  # the kind that the grid's overall mean leaves out
ROUNDS = 3
BURST = 0.04  # seconds of back-to-back calls that a contender gets in a round


@dataclass
class Target:
    """A bound on our time against one contender's, or against the `BEST` rival's."""

    against: str
    faster: float | None = None  # at least this many times as fast
    within: float | None = None  # at most this many times the time
    or_product: float | None = None  # also met within this many times the bare product
    or_seconds: float | None = None  # also met under this time
    adds: float | None = None  # at most this many seconds more

    def met(self, ours, theirs, product):
        limits = (
            self.faster and theirs / self.faster,
            self.within and theirs * self.within,
            self.or_product and product and product * self.or_product,
            self.or_seconds,
            self.adds and theirs + self.adds,
        )
        return any(limit and ours <= limit for limit in limits)


@dataclass
class Quality:
    """How a fit is scored: a loss, and how much more of it than a rival's we may have."""

    name: str
    loss: Callable
    untrained: float
    absolute: float = 0.0
    relative: float | None = 0.0  # None: the losses are shown, and no bound is set
    other: "Quality | None" = None  # a second loss, shown when there is a rival


@dataclass
class Case:
    """One piece of work. Each rival is a function that sets up and returns the call to time."""

    ours: Callable
    rivals: dict[str, Callable]
    check: Callable | None = None  # (our output, a rival's output); raises if that is wrong
    quality: Quality | None = None  # takes the place of `check` in a fit
    product: Callable | None = None


@dataclass
class Result:
    name: str
    targets: list[Target]
    seconds: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)  # rival: the module that it lacks
    losses: dict[str, float] = field(default_factory=dict)
    other_losses: dict[str, float] = field(default_factory=dict)
    quality: Quality | None = None
    kind: str = ""

    def rivals(self):
        return {name: t for name, t in self.seconds.items() if name not in (OURS, PRODUCT)}

    def best(self):
        rivals = self.rivals()
        return min(rivals, key=rivals.get, default=BEST)


def _pause():
    """Wait until the last contender's idle threads have stopped spinning."""
    for _ in range(40):
        before = time.process_time()
        time.sleep(0.012)
        if time.process_time() - before < 0.003:
            return


def _timed(call):
    start = time.perf_counter()
    output = call()
    return time.perf_counter() - start, output


def _warm_up(call, seconds):
    """Wake the contender's threads and fill the caches, unless a call is too long to notice."""
    _pause()
    deadline = time.perf_counter() + BURST / 4
    while seconds < 2 * BURST and time.perf_counter() < deadline:
        seconds, _ = _timed(call)
    return seconds


def _burst_length(seconds):
    return min(math.ceil(BURST / seconds), 300)


def _check(case, outputs, result):
    if case.quality:
        result.losses = {name: case.quality.loss(output) for name, output in outputs.items()}
        for name, loss in result.losses.items():
            assert loss < case.quality.untrained, f"{name} learned nothing"
        if case.quality.other and result.rivals():
            result.other_losses = {
                name: case.quality.other.loss(out) for name, out in outputs.items()
            }
        return
    for name in result.rivals():
        try:
            case.check(outputs[OURS], outputs[name])
        except AssertionError as error:
            raise AssertionError(f"{name} and {OURS} disagree: {error}") from error


def _alternate(benchmark, ours, others, result):
    """pytest-benchmark times our calls; the others take their turns between our bursts."""
    seconds = result.seconds
    length = _burst_length(_warm_up(ours, seconds[OURS]))
    rounds = ROUNDS if seconds[OURS] < 1 else 2
    counter = itertools.count()

    def take_turns():
        turn, position = divmod(next(counter), length)
        if position:
            return
        for name, call in others.items():
            if turn == 0 or seconds[name] < 1:
                count = _burst_length(_warm_up(call, seconds[name]))
                seconds[name] = min(seconds[name], median(_timed(call)[0] for _ in range(count)))
        _warm_up(ours, seconds[OURS])

    benchmark.pedantic(ours, setup=take_turns, rounds=rounds * length)
    times = benchmark.stats.stats.data
    seconds[OURS] = min(median(times[i : i + length]) for i in range(0, len(times), length))


def run(benchmark, name, case, targets, threads, once=False):
    """Check every contender's output, then time them all. A time is the best round's median.

    Work that takes minutes is run only `once`.
    """
    result = Result(name, targets, quality=case.quality)
    calls = {OURS: case.ours}
    for rival, set_up in case.rivals.items():
        try:
            calls[rival] = set_up()
        except ModuleNotFoundError as error:
            result.missing[rival] = error.name
    with environment.cores(threads):
        outputs = {}
        for contender, call in calls.items():
            _pause()
            recorded = partial(benchmark.pedantic, call) if once and contender == OURS else call
            result.seconds[contender], outputs[contender] = _timed(recorded)
        _check(case, outputs, result)
        del outputs
        # A slow rival that no target names, and that cannot be the best, is not timed again.
        hopeless = max(0.2, 4 * result.seconds.get(result.best(), 0))
        named = {target.against for target in targets}
        others = {r: calls[r] for r, t in result.rivals().items() if t < hopeless or r in named}
        if case.product:
            others[PRODUCT] = case.product
            result.seconds[PRODUCT], _ = _timed(case.product)
        if not once:
            _alternate(benchmark, case.ours, others, result)
    benchmark.extra_info.update(seconds=result.seconds, missing=result.missing)
    return result
