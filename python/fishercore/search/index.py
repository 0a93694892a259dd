"""The index as its users see it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._options import flag, positive_int, real_number
from ..datasets import list_files
from ..errors import InputError, InputTypeError
from ..estimators.passes import Running
from ..features.images import numbered_images
from ..jobs.inputs import Reading
from ..jobs.saved import open_model
from .codes import to_directions
from .duplicates import group_codes
from .folder import Generation, current_generation, writing
from .neighbours import Sketch, best_of, load_faiss, nearest, refresh_sketch
from .places import Places
from .queries import describe_queries, is_path
from .records import Records, opened
from .settings import Settings
from .stamps import is_unchanged, stamp_of
from .updating import Changes, Update

_Result = TypeVar("_Result")
_Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Match(NamedTuple):
    """An indexed file, by its absolute path, and its cosine to the query."""

    path: Path
    score: float


class Groups(list[list[Path]]):
    """Lists of paths, with the `threshold` that joined them."""

    threshold: float


class Index:
    """Finds the pictures, or files of descriptors, that are most like a query.

    It needs the ``search`` extra. An index is a folder, which holds 512 bytes of vector for each
    file. Every call sees the folder as it is then, even while another process updates it.

    Attributes
    ----------
    path : Path
    changes : Changes
        What the last `build`, `add` or `remove` did: ``described``, ``removed`` and ``learned``.

    Examples
    --------
    >>> files = [f"{number}.npy" for number in range(5)]
    >>> for file, rows in zip(files, np.random.default_rng(0).normal(size=(5, 40, 8))):
    ...     np.save(file, rows)
    >>> fc.Index.build(files, "sets.index").search(["3.npy"], k=1)[0][0].path.name
    '3.npy'
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str | None = None) -> None:
        load_faiss()
        self.path, self.changes, self._device = Path(path).resolve(), Changes(), device
        self._loaded: dict[str, tuple[Any, Any]] = {}

    @classmethod
    def build(
        cls,
        inputs: _Paths,
        path: str | os.PathLike[str],
        *,
        features: Any = None,
        match: str | None = None,
        model: Any = None,
        key: str | None = None,
        page: int | None = None,
        prune: bool = False,
        overwrite: bool = False,
        device: str | None = None,
        **options: Any,
    ) -> Self:
        """Make an index or, if there is one at `path`, bring it up to date.

        Only new and changed files are described, and deleted ones are dropped. A collection that
        has outgrown its model gets a new one. After any interruption, call it again to resume.

        Parameters
        ----------
        inputs : paths
            Files, folders, and CSVs with a ``path`` column.
        path : path
            The index's folder.
        features : str, DenseSIFT or DeepFeatures, optional
            "sift", the default for images, or a network. The index chooses a network's layers,
            unless its `layer` is set. An index remembers this option and the next four.
        match : {"same", "kind"}, optional
            Find this very place, object or picture (the default), or the same kind of thing.
        model : path or fitted estimator, optional
            Such as ``fishercore fit`` saves, in place of `features` and `match`.
        key, page
            As in `read_sets` and `DenseSIFT`.
        prune : bool
            Also drop the files of earlier calls that are not among `inputs`.
        overwrite : bool
            Forget the remembered options, and describe every file again.
        device : str, optional
            Where a network runs.
        path_column, root
            As in `fishercore.datasets.list_files`.
        skip_unreadable, progress, n_threads, executor
            As in `fit_files`.
        """
        own_device = getattr(features, "device", "cpu")
        index = cls(path, device=device or (None if own_device == "cpu" else own_device))
        asked = Settings.asked(features, match, model, key, page)
        choices = {"prune": flag(prune, "prune"), "overwrite": flag(overwrite, "overwrite")}
        index._update(inputs, asked, model, choices, **options)
        return index

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, device: str | None = None) -> Self:
        """Open an index. Its model, and any network, is loaded only when a query needs it."""
        index = cls(path, device=device)
        index._read(lambda generation, records: (records.notes(), index._sketch(generation)))
        return index

    @property
    def settings(self) -> Settings:
        """The options that the index remembers."""
        return self._read(lambda _, records: Settings(**records.notes()["settings"]))

    def __len__(self) -> int:
        return self._read(lambda _, records: records.count())

    def __repr__(self) -> str:
        return f"<Index at {self.path}>"

    def add(self, inputs: _Paths, **options: Any) -> Self:
        """Describe these files if they are new or changed. The options are the last of `build`."""
        self._current()
        self._update(inputs, Settings(), None, {"look_at_others": False}, **options)
        return self

    def remove(self, paths: _Paths) -> Self:
        """Drop these files, and all under these folders, from the index; never from the disk."""
        self._current()
        with writing(self.path) as generation, opened(generation.records) as records:
            places, names, listing = Places.of(self.path, records), set(), None
            for path in _listed(paths):
                if records.find(name := places.name(path)):
                    names.add(name)
                    continue
                listing = listing or [places.path(name) for name in records.listing()]
                folder = os.path.join(os.path.realpath(path), "")
                if not (inside := [file for file in listing if file.startswith(folder)]):
                    raise InputError(f"{path} is not in the index, so nothing was removed")
                names.update(map(places.name, inside))
            records.remove(names)
            refresh_sketch(records, generation.sketch)
        self.changes = Changes(removed=len(names))
        return self

    def search(
        self,
        queries: Any,
        k: int = 10,
        *,
        upright: bool = False,
        key: str | None = None,
        page: int | None = None,
        skip_unreadable: bool = False,
        **running: Any,
    ) -> list[list[Match]]:
        """Return for each query up to `k` pairs of ``path`` and ``score``, the best first.

        Parameters
        ----------
        queries : sequence
            Paths, images or, for an index of descriptors, sets. A file that is indexed and has
            not changed is answered from its stored vector, and finds itself first.
        k : int
        upright : bool
            Do not also try a new picture turned on each side, which takes three times as long.
            An index that matches by kind never does.
        key, page
            By default those of the index.
        skip_unreadable : bool
            Warn of a query that cannot be read, and give it an empty list.
        progress, n_threads, executor
            As in `fit_gmm`.
        """
        k, upright, how = positive_int(k, "k"), flag(upright, "upright"), Running(**running)
        queries = list(queries) if isinstance(queries, Iterator) else queries

        def answer(generation: Generation, records: Records) -> list[list[Match]]:
            places, kept = Places.of(self.path, records), Settings(**records.notes()["settings"])
            listed = _each_query(queries, kept)
            as_indexed = key in (None, kept.key) and page in (None, kept.page)
            views = [_stored(each, places, records) if as_indexed else None for each in listed]
            if new := [number for number, own in enumerate(views) if own is None]:
                load = partial(open_model, device=self._device, page=page)
                stages = self._cached(generation.model, load, page)
                reading = Reading(stages.features, key or kept.key, skip_unreadable)
                unturned = upright or kept.match == "kind"
                fresh = describe_queries(stages, reading, [listed[i] for i in new], unturned, how)
                for number, own in zip(new, fresh, strict=True):
                    views[number] = own
            return _matches(views, k, records, self._sketch(generation), places)

        return self._read(answer)

    def duplicates(self, threshold: float | None = None) -> Groups:
        """Return the groups of near copies, each a sorted list of two or more paths.

        Two files whose score reaches `threshold` share a group. By default it is derived from the
        index, and the result's ``threshold`` tells it.
        """
        if threshold is not None and not 0 < real_number(threshold, "threshold") <= 1:
            raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}")

        def answer(generation: Generation, records: Records) -> Groups:
            places, groups = Places.of(self.path, records), Groups()
            groups.threshold = threshold or 1.0
            if chunks := list(records.rows_after()):
                numbers, codes = map(np.concatenate, zip(*chunks, strict=True))
                del chunks
                found, groups.threshold = group_codes(codes, threshold)
                for positions in found:
                    names = records.names_of(numbers[positions].tolist()).values()
                    if len(names) > 1:
                        groups.append(sorted(Path(places.path(name)) for name in names))
            groups.sort()
            return groups

        return self._read(answer)

    def _update(
        self,
        inputs: _Paths,
        asked: Settings,
        model: Any,
        choices: dict[str, bool],
        path_column: str = "path",
        root: Any = None,
        skip_unreadable: bool = False,
        **running: Any,
    ) -> None:
        sources, how = _listed(inputs), Running(**running)
        if not (files := list_files(sources, path_column=path_column, root=root)):
            raise InputError("there are no files to index")
        self.changes = Update(
            self.path, sources, files, asked, model, how, self._device, skip_unreadable, **choices
        ).run()

    def _current(self) -> Generation:
        if not (generation := current_generation(self.path)).number:
            raise InputError(
                f"{self.path} has no model yet: wait for 'fishercore index', or run it again"
            )
        return generation

    def _read(self, work: Callable[[Generation, Records], _Result]) -> _Result:
        """Work on the current generation, or on the next if a writer takes that one away."""
        while True:
            generation = self._current()
            try:
                with opened(generation.records) as records:
                    return work(generation, records)
            except (InputError, OSError):
                if self._current() == generation:
                    raise

    def _sketch(self, generation: Generation) -> Sketch | None:
        with suppress(FileNotFoundError):
            return self._cached(generation.sketch, Sketch.read)
        return None

    def _cached(self, file: Path, load: Callable[[Path], Any], variant: Any = None) -> Any:
        identity = file, stamp_of(str(file)), variant
        if (entry := self._loaded.get(file.name)) is None or entry[0] != identity:
            entry = self._loaded[file.name] = identity, load(file)
        return entry[1]


def _listed(paths: Any) -> list[Path]:
    listed = [paths] if is_path(paths) or not isinstance(paths, Iterable) else list(paths)
    for each in listed:
        if not is_path(each):
            raise InputTypeError(f"an index holds files: give paths, not a {type(each).__name__}")
    return list(map(Path, listed))


def _each_query(queries: Any, settings: Settings) -> list[Any]:
    """A lone path, image or set is a list of one."""
    if isinstance(queries, Sequence) and not is_path(queries):
        return list(queries)
    if settings.features is None and getattr(queries, "ndim", 0) == 3:
        return list(queries)
    return [query for _, query in numbered_images(queries)]


def _stored(query: Any, places: Places, records: Records) -> NDArray[np.float32] | None:
    record = records.find(places.name(query)) if is_path(query) else None
    if record is None or record.code is None:
        return None
    # A file on an unplugged disk can still be asked about.
    stamp = stamp_of(query)
    if stamp is not None and not is_unchanged(record, query, stamp):
        return None
    return to_directions(np.frombuffer(record.code, np.int8)[None])


def _matches(
    views: Sequence[NDArray[np.float32] | None],
    k: int,
    records: Records,
    sketch: Sketch | None,
    places: Places,
) -> list[list[Match]]:
    """Each file scores by the view of the query that it is most like."""
    rows = [own for own in views if own is not None]
    found = iter(nearest(records, sketch, np.concatenate(rows), k) if rows else ())
    results: list[list[Match]] = []
    for own in views:
        results.append([])
        if own is not None:
            numbers, scores = best_of([next(found) for _ in own], k)
            names = records.names_of(numbers.tolist())
            for number, score in zip(numbers.tolist(), scores.clip(-1, 1).tolist(), strict=True):
                if number in names:  # Unless a writer has just dropped it.
                    results[-1].append(Match(Path(places.path(names[number])), score))
    return results
