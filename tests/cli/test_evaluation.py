import csv
import json
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest


def evaluated(run, options):
    printed = run(f"evaluate {options} --json out.json --predictions out.csv").out
    table = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    return printed, json.loads(Path("out.json").read_text()), table


def test_folds_hold_out_each_file_once(work, run):
    printed, report, table = evaluated(run, "sets --folds 3")
    (result,) = report["results"]
    assert len({row["path"] for row in table}) == len(table) == 30 and len(result["per_fold"]) == 3
    assert result["accuracy"] == pytest.approx(
        np.mean([row["label"] == row["predicted"] for row in table])
    )
    assert result["auc"] > 0.95 and sorted(result["recall"]) == report["classes"]
    assert "Split by file" in printed and result["choice"] in printed


@pytest.mark.parametrize("split", ["", "--folds 4"])
def test_a_group_stays_on_one_side(work, run, split):
    rng, lines = np.random.default_rng(0), ["slide,Diagnosis,patient,notes"]
    for i, own in enumerate(np.repeat(rng.normal(size=(40, 64)), 4, axis=0)):
        np.savez(f"s{i}.npz", features=own + rng.normal(size=(20, 64)))  # Nothing tells a from b.
        lines.append(f"s{i},{'ab'[i // 4 % 2]},p{i // 4},fine")
    Path("t.csv").write_text("\n".join(lines))
    options = f"t.csv --encoder mean --path-column slide --label-column diagnosis {split}"
    printed, leaky, _ = evaluated(run, options)
    assert "Ignored columns: patient, notes" in printed
    _, report, table = evaluated(run, f"{options} --group-column patient")
    assert report["results"][0]["accuracy"] < 0.8 < leaky["results"][0]["accuracy"]
    assert len(table) == 4 * len({int(Path(row["path"]).stem[1:]) // 4 for row in table})


def test_one_encoder_that_cannot_be_fitted_spares_the_others(work, run):
    printed, report, _ = evaluated(run, "sets --encoder bow,mean --set n_centers=99999")
    assert [result["encoder"] for result in report["results"]] == ["mean"]
    assert "99999" in report["failed"]["bow"] and "bow could not be fitted" in printed


def test_a_network_is_shown_beside_its_class_token(network, run):
    _, report, _ = evaluated(run, f"train --features {network}")
    assert [result["encoder"] for result in report["results"]] == ["auto", "cls"]


@pytest.mark.parametrize(("separator", "point"), [(",", "."), (";", ",")])
def test_measured_values(work, run, refused, separator, point):
    rng, lines = np.random.default_rng(0), [f"path{separator}label"]
    for i, value in enumerate(rng.uniform(1, 5, 76)):
        np.save(f"{i}.npy", rng.normal(value, 1, (40, 6)))
        lines.append(f"{i}.npy{separator}" + f"{value:.2f}".replace(".", point))
    Path("t.csv").write_text("\n".join(lines))
    assert "--task regression" in refused("fit t.csv -o m.npz")
    assert evaluated(run, "t.csv --task regression")[1]["results"][0]["r2"] > 0.95
    run("fit t.csv -o m.npz --task regression --encoder mean --set l2=false")
    assert float(run("predict m.npz 75.npy").out.split(",")[-1]) == pytest.approx(value, abs=0.3)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.parametrize("reader", ["parser", "browser"])
def test_the_page_stands_alone_and_names_stay_text(work, run, reader):
    label, name = "<i>down & out", "\"><u onclick=x>'é.png"
    for part in "train", "test":
        shutil.move(f"{part}/down", f"{part}/{label}")
    shutil.move("test/across/0.png", f"test/{label}/{name}")
    run("evaluate train --test test --encoder sfv --set n_components=4 --html out.html")
    html = Path("out.html").read_text(encoding="utf-8")
    if reader == "browser":
        browser = shutil.which("chromium") or pytest.skip("needs chromium")
        flags = [
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            f"--user-data-dir={work / 'profile'}",
            "--dump-dom",
        ]
        html = subprocess.run(
            [browser, *flags, (work / "out.html").as_uri()],
            capture_output=True,
            encoding="utf-8",
            timeout=90,
            check=True,
        ).stdout
    page = Parsed(html)
    assert {"table", "img"} <= page.tags and not {"i", "u", "script"} & page.tags
    assert label in page.texts and any(text.endswith(name) for text in page.texts)
    assert all(source.startswith("data:image/jpeg") for source in page.sources)
