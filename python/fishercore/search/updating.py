"""Brings an index up to date with its files.

Every step leaves an index that can be searched, and the next run works out what is left to do
from the records alone. That is all there is to resuming.
"""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets import holds_descriptors
from ..errors import InputError, UnreadableFileError
from ..estimators.passes import Running
from ..estimators.stages import Stages, run_stages
from ..jobs.inputs import Reading
from ..jobs.saved import open_model
from ..storage import save
from .codes import to_codes
from .folder import Generation, writing
from .learning import is_outgrown, learn
from .neighbours import refresh_sketch
from .places import Places
from .records import Record, Records, Stamp, opened
from .settings import Settings
from .stamps import digest_of, is_unchanged, stamp_of

_COMMIT_SECONDS = 1.0


class Changes(NamedTuple):
    """What an update did: how many files it described and dropped, and whether it learned."""

    described: int = 0
    removed: int = 0
    learned: bool = False


class _Survey(NamedTuple):
    """The files as they are now, by name."""

    places: Places
    roots: list[str]
    stamps: dict[str, Stamp]  # Of all that the index should hold.
    unreachable: set[str]  # Links to nothing, whose records stay.
    gone: list[str]


@dataclass
class Update:
    """One run of ``index``."""

    home: Path
    sources: Sequence[Path]  # As they were named, and
    files: Sequence[Path]  # the files that they stand for.
    asked: Settings
    model: Any
    running: Running
    device: str | None = None
    skip_unreadable: bool = False
    prune: bool = False
    overwrite: bool = False
    look_at_others: bool = True  # Whether to check the indexed files that are not among `files`.

    def run(self) -> Changes:
        with writing(self.home) as current:
            try:
                return self._from(current)
            except (OSError, KeyboardInterrupt) as error:
                error.add_note(f"{self.home} keeps what was done; run the command again to resume")
                raise

    def _from(self, current: Generation) -> Changes:
        if not current.number:
            survey = self._survey(Places(str(self.home.parent)), {}, [])
            return self._renew(current, self.asked.completed(self.files), survey)
        with opened(current.records) as records:
            notes, known = records.notes(), records.listing()
            settings = Settings(**notes["settings"])
            if self.overwrite:
                settings = self.asked.completed(self.files)
            else:
                self.asked.check_agree(settings, self.home)
                self._check_kinds(known)
            survey = self._survey(Places.of(self.home, records), known, notes["roots"])
            pending = self._pending(records, known, survey)
            described = records.last_number() + len(pending)
            if not (self.overwrite or is_outgrown(notes["learned_for"], described)):
                self._settle(records, survey, survey.gone)
                described = self._describe(current, settings, records, pending, survey)
                refresh_sketch(records, current.sketch)
                current.successor().discard()
                return Changes(described, len(survey.gone))
        return self._renew(current, settings, survey)

    def _check_kinds(self, known: Iterable[str]) -> None:
        for name in known:
            return Reading(None if holds_descriptors(name) else "images").check_kinds(self.files)

    def _survey(self, places: Places, known: dict[str, Record], roots: list[str]) -> _Survey:
        given = dict.fromkeys(map(places.name, self.files))
        stamps, unreachable, missing = {}, set(), []
        for name in given if self.prune else known | given:
            if name not in given and not self.look_at_others:
                stamps[name] = known[name].stamp
            elif stamp := stamp_of(path := places.path(name)):
                stamps[name] = stamp
            elif name in known and not os.path.lexists(path):
                missing.append(name)
            else:
                self._reading(None).leave_out(
                    UnreadableFileError(path, "No such file or directory")
                )
                unreachable.add(name)
        roots = sorted(places.roots(self.sources, list(given)).union([] if self.prune else roots))
        places.check_deleted(missing, roots)
        gone = [name for name in known if name not in stamps and name not in unreachable]
        return _Survey(places, roots, stamps, unreachable, gone)

    def _pending(self, records: Records, known: dict[str, Record], survey: _Survey) -> list[str]:
        """Return the names of the new and the changed files."""
        pending, touched = [], {}
        for name, stamp in survey.stamps.items():
            if name not in known:
                pending.append(name)
            elif stamp != known[name].stamp:
                if is_unchanged(known[name], survey.places.path(name), stamp):
                    touched[name] = stamp
                else:
                    pending.append(name)
        records.restamp(touched)
        return sorted(pending)

    def _settle(self, records: Records, survey: _Survey, gone: Iterable[str]) -> None:
        survey.places.keep(self.home, records)
        records.note(roots=survey.roots)
        records.remove(gone)

    def _renew(self, current: Generation, settings: Settings, survey: _Survey) -> Changes:
        """Fill the next generation, while readers keep to the current one."""
        new, stages, described = current.successor(), None, 0
        if not survey.stamps:
            raise InputError("none of the files could be read")
        if not _can_go_on(new, settings, len(survey.stamps)):
            stages, described = self._begin(
                new, self._given_model(current, settings), settings, survey
            )
        if not current.number:  # A part is better than nothing.
            new.publish()
        with opened(new.records) as records:
            known = records.listing()
            self._settle(records, survey, known.keys() - survey.stamps.keys() - survey.unreachable)
            pending = self._pending(records, known, survey)
            described += self._describe(new, settings, records, pending, survey, stages)
            refresh_sketch(records, new.sketch)
        new.publish()
        current.discard()
        return Changes(described, len(survey.gone), learned=True)

    def _given_model(self, current: Generation, settings: Settings) -> Stages | None:
        if self.model is not None:
            given = open_model(self.model, self.device, settings.page)
            if given.encoder is given.predictor:
                raise InputError(
                    "this model chose its encoders to tell classes apart; for an index, fit one "
                    "without labels or with --encoder"
                )
            return given
        if settings.model is None:
            return None
        kept = open_model(current.model, self.device)
        return replace(kept, vector_steps=kept.vector_steps[:-1])

    def _begin(
        self, new: Generation, given: Stages | None, settings: Settings, survey: _Survey
    ) -> tuple[Stages, int]:
        """Learn a model, and keep it with the vectors of its sample."""
        names = {survey.places.path(name): name for name in sorted(survey.stamps)}
        features = given.features if given else settings.new_features(self.device)
        reading = self._reading(features, settings.key)
        reading.check_kinds(list(names))
        stages, codes = learn(settings, given, list(names), reading, self.running)
        new.discard()
        new.folder.mkdir()
        save(stages.pipeline(), new.model)
        with opened(new.records, create=True) as records:
            records.add(
                _record(names[file], survey, codes[file]) for file in names if file in codes
            )
            self._settle(records, survey, [])
            # Last, as these show that the generation is whole.
            records.note(settings=settings._asdict(), learned_for=len(names))
        return stages, len(codes)

    def _describe(
        self,
        generation: Generation,
        settings: Settings,
        records: Records,
        names: list[str],
        survey: _Survey,
        stages: Stages | None = None,
    ) -> int:
        """Add the files of these names, and return how many got a vector."""
        if not names:
            return 0
        stages = stages or open_model(generation.model, self.device)
        reading = self._reading(stages.features, settings.key)
        sets = reading.sets([survey.places.path(name) for name in names])
        outcomes = run_stages({"": stages}, sets, self.running, predict=False)
        waiting: list[Record] = []
        count, last_commit = 0, time.monotonic()
        for done, (name, (vectors, error, is_empty)) in enumerate(
            zip(names, outcomes, strict=True), 1
        ):
            if error is not None:
                records.add(waiting)
                waiting.clear()
                reading.leave_out(error)
                records.remove([name])  # Its old vector is no longer true of it.
            elif is_empty:
                warnings.warn(
                    f"left out {survey.places.path(name)}: it has no descriptors", stacklevel=2
                )
                waiting.append(_record(name, survey, None))
            else:
                waiting.append(_record(name, survey, to_codes(vectors[0][None])))
                count += 1
            # A network's bits may depend on its batch, so a resumed run must make the same ones.
            if (
                not done % sets.load.batch_size
                and time.monotonic() - last_commit >= _COMMIT_SECONDS
            ):
                records.add(waiting)
                waiting, last_commit = [], time.monotonic()
        records.add(waiting)
        return count

    def _reading(self, features: Any, key: str | None = None) -> Reading:
        return Reading(features, key, self.skip_unreadable)


def _record(name: str, survey: _Survey, code: Any) -> Record:
    stamp = survey.stamps[name]
    digest = digest_of(survey.places.path(name), stamp)
    return Record(name, stamp, digest, None if code is None else code.tobytes())


def _can_go_on(new: Generation, settings: Settings, count: int) -> bool:
    """Whether an earlier run began this generation, with a model that still suits."""
    try:
        with opened(new.records) as records:
            notes = records.notes()
    except InputError:
        return False
    same = notes.get("settings") == settings._asdict()
    return same and not is_outgrown(notes["learned_for"], count)
