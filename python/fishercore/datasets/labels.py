"""Labels as people type them: which are the same, and which look like slips."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..errors import InputError

# NUL, soft hyphens, zero-width spaces and marks of direction. Joiners can show, so they stay.
_INVISIBLE = re.compile("[\0\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_JOINERS = re.compile(r"\s*[,;|/+&]\s*|\s+and\s+")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MOST_COMPARED = 2000  # Classes whose spellings are compared pair by pair.


def tidy(label: str) -> str:
    """Return the one spelling of labels that look the same."""
    # macOS spells accents in folder names with combining characters, keyboards do not.
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", label)).split()) or label


def doubts(counts: Counter[str]) -> Iterator[str]:
    """Yield a sentence for each label that may be a slip."""
    alike = defaultdict(list)
    for label in sorted(counts):
        alike[_essence(label)].append(label)
    for labels in alike.values():
        if len(labels) > 1:
            yield f"{' and '.join(map(repr, labels))} are taken as different classes"
    common = (
        [label for label, count in counts.items() if count > 4]
        if len(counts) <= _MOST_COMPARED
        else []
    )
    for label, count in sorted(counts.items()):
        parts = _JOINERS.split(label)
        if len(parts) > 1 and any(part in counts for part in parts):
            yield f"{label!r} is taken as one class; for several labels, give a row for each"
        elif count <= 2 and len(alike[_essence(label)]) == 1 and not re.search(r"\d", label):
            for near in difflib.get_close_matches(
                label, common, n=1, cutoff=0.66 if len(label) < 5 else 0.8
            ):
                yield f"{label!r}, with {count} file(s), is taken as another class than {near!r}"


def _essence(label: str) -> str | float:
    if _NUMBER.fullmatch(label):
        return float(label.replace(",", "."))
    letters = unicodedata.normalize("NFKD", label.casefold())
    return "".join(c for c in letters if c.isalnum() or c in "+#") or label


def look_measured(labels: Sequence[str]) -> bool:
    """Whether these are numbers with fractions, most of which stand alone."""
    distinct = set(labels)
    if len(distinct) < 10 or len(distinct) < 0.4 * len(labels):
        return False
    return all(map(_NUMBER.fullmatch, distinct)) and not all(map(str.isdigit, distinct))


def is_number(label: str) -> bool:
    return bool(_NUMBER.fullmatch(label.replace("\u2212", "-")))


def as_numbers(labels: Sequence[str]) -> list[float]:
    """Read measured values, with a decimal point or comma."""
    with_comma = [label for label in labels if "," in label]
    if with_comma and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", label) for label in with_comma):
        raise InputError(
            f"the comma in {with_comma[0]!r} may mark thousands or decimals; leave it out or use "
            "a point"
        )
    if with_comma and any("." in label for label in labels):
        raise InputError(f"the values mix commas, as in {with_comma[0]!r}, with points")
    return [float(label.replace("\u2212", "-").replace(",", ".")) for label in labels]
