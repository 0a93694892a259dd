"""Results as a Markdown table, which also reads well in a terminal, and as one chart."""

from statistics import geometric_mean

from harness import BEST, OURS, OVERHEAD, PRODUCT, VARIANT

_GRID_TARGETS = {"avx2": 3.2}  # Otherwise 4.


def _duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def _table(header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _wanted(target):
    bounds = (
        target.faster and f"{target.faster}x as fast",
        target.within and f"{target.within}x the time",
        target.or_product and f"{target.or_product}x the product",
        target.or_seconds and _duration(target.or_seconds),
        target.adds and f"+{_duration(target.adds)}",
    )
    return " or ".join(filter(None, bounds))


def _opponent(result, target):
    return result.best() if target.against == BEST else target.against


def _met(result, target):
    seconds = result.seconds
    return target.met(seconds[OURS], seconds[_opponent(result, target)], seconds.get(PRODUCT))


def _speed_row(result, target):
    against, ours, wanted = _opponent(result, target), result.seconds[OURS], _wanted(target)
    product = f"{ours / result.seconds[PRODUCT]:.2f}" if PRODUCT in result.seconds else ""
    start = [result.name, _duration(ours), product, against]
    if against not in result.seconds:
        return [*start, "missing", "", wanted, ""]
    theirs = result.seconds[against]
    ratio = f"{theirs / ours:.2f}x as fast"
    if target.within:
        ratio = f"{ours / theirs:.2f}x the time"
    elif target.adds:
        ratio = f"{(ours - theirs) * 1e3:+.1f} ms"
    verdict = wanted and ("met" if _met(result, target) else "MISSED")
    return [*start, _duration(theirs), ratio, wanted, verdict]


def _quality_rows(result):
    quality, ours = result.quality, result.losses.get(OURS)
    for rival in result.rivals() if quality else ():
        theirs = result.losses[rival]
        verdict = ["", ""]
        if quality.relative is not None:
            limit = theirs + quality.absolute + quality.relative * abs(theirs)
            verdict = [f"{limit:.5g}", "met" if ours <= limit else "MISSED"]
        yield [result.name, quality.name, f"{ours:.5g}", rival, f"{theirs:.5g}", *verdict]
        if others := result.other_losses:
            yield [
                result.name,
                quality.other.name,
                f"{others[OURS]:.5g}",
                rival,
                f"{others[rival]:.5g}",
                "",
                "",
            ]


def _speedups(results):
    """(times as fast as the best rival, result), the worst first."""
    pairs = [(r.seconds[r.best()] / r.seconds[OURS], r) for r in results if r.rivals()]
    return sorted(pairs, key=lambda pair: pair[0])


def _grid_summary(results):
    import fishercore as fc

    pairs = _speedups(results)
    if not pairs:
        return
    if speedups := [speedup for speedup, result in pairs if result.kind != VARIANT]:
        mean, target = (
            geometric_mean(speedups),
            _GRID_TARGETS.get(fc.info()["isa"], 4),
        )
        verdict = "met" if mean >= target else "MISSED"
        yield f"Geometric mean of {len(speedups)} cells: {mean:.2f}x (target {target}x: {verdict})."
    rows = []
    for kind in dict.fromkeys(result.kind for result in results):
        if cells := [(speedup, r) for speedup, r in pairs if r.kind == kind]:
            met = sum(_met(r, r.targets[0]) for _, r in cells)
            mean = geometric_mean(speedup for speedup, _ in cells)
            worst = ", ".join(f"{r.name} ({speedup:.2f}x)" for speedup, r in cells[:3])
            rows.append([kind, f"{met} of {len(cells)}", f"{mean:.2f}x", worst])
    yield _table(["Cells", "Met", "Geometric mean", "Worst"], rows)


def markdown(results, setting, grid):
    header = ["Work", OURS, "/ product", "Against", "Its time", "Ratio", "Target", ""]
    rows = [_speed_row(result, target) for result in results for target in result.targets]
    parts = [f"{setting}.", _table(header, rows)]
    if rows := [row for result in results for row in _quality_rows(result)]:
        parts.append(_table(["Fit", "Loss", OURS, "Against", "Its loss", "At most", ""], rows))
    if grid:
        parts += _grid_summary(results)
    if missing := {f"{n} (needs {m})" for r in results for n, m in r.missing.items()}:
        parts.append(f"Missing rivals, left out of every ratio: {', '.join(sorted(missing))}.")
    return "\n\n".join(parts) + "\n"


def chart(results, path):
    """One bar for each piece of work that has an outside rival."""
    from matplotlib.figure import Figure

    pairs = _speedups(result for result in results if result.kind != OVERHEAD)
    figure = Figure(figsize=(8, 1.2 + 0.22 * len(pairs)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(pairs)), [speedup for speedup, _ in pairs], color="#3b75af")
    axes.bar_label(bars, [f"{s:.1f}x {r.best()}" for s, r in pairs], padding=3, fontsize=8)
    axes.set_yticks(range(len(pairs)), [result.name for _, result in pairs], fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.2, y=0.01)
    axes.set_xlabel("times as fast as the best rival")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
