"""A study yields rows; this writes them as a table and, if the settings are numbers, a figure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

from .experiment import Experiment

Row = tuple[str, str | float, list[float]]  # method, setting, one value per seed or fold
Rows = Iterator[Row]

TEST = "Test score, %"
VALIDATION = "Cross-validated score, %"


@dataclass(frozen=True)
class Study:
    rows: Callable[[Experiment], Rows]
    setting: str
    measure: str = TEST
    digits: int = 1

    @property
    def title(self) -> str:
        return (self.rows.__doc__ or "").splitlines()[0]

    def run(self, experiment: Experiment, stem: Path, command: str) -> None:
        """Print the rows as they come, then write ``stem`` as Markdown and as PNG."""
        lines = [f"| Method | {self.setting} | {self.measure} | Runs |", "|---|---|---|---|"]
        print(self.title, *lines, sep="\n", flush=True)
        rows = []
        for row in self.rows(experiment):
            rows.append(row)
            lines.append(self._line(*row))
            print(lines[-1], flush=True)
        stem.parent.mkdir(parents=True, exist_ok=True)
        text = "\n".join([self.title, "", f"    {command}", "", *lines, ""])
        stem.with_suffix(".md").write_text(text, encoding="utf-8")
        if rows and not any(isinstance(setting, str) for _, setting, _ in rows):
            self._draw(rows, stem.with_suffix(".png"))

    def _line(self, method: str, setting: str | float, values: list[float]) -> str:
        number = f"{{:.{self.digits}f}}".format
        spread = f" ± {number(stdev(values))}" if len(values) > 1 else ""
        runs = ", ".join(map(number, values))
        return f"| {method} | {setting} | {number(mean(values))}{spread} | {runs} |"

    def _draw(self, rows: list[Row], file: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(5.5, 3.6), layout="constrained")
        axes = figure.add_subplot(xlabel=self.setting, ylabel=self.measure)
        for method in dict.fromkeys(row[0] for row in rows):
            points = [(setting, mean(values)) for name, setting, values in rows if name == method]
            axes.plot(*zip(*points, strict=True), marker="o", label=method)
        axes.legend()
        figure.savefig(file, dpi=90)
