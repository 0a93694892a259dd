"""Sets that are costly to make, kept on disk after their first reading."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

from .._running.scratch import Cache
from .arrays import as_set
from .lazy import LazySets, Loader, WrappedLoader
from .many import as_lazy


class CachedSets(LazySets):
    """Reads each set once, and from then on from a temporary file that goes when it does.

    The file has no name, so not even a kill leaves it behind. It takes at most half of the free
    space under ``TMPDIR``, and gives that up if vectors need it; sets are then read again.

    Parameters
    ----------
    sets : sequence of sets
        Sets that are costly to make and will be read several times.

    Examples
    --------
    >>> sets = fc.CachedSets(fc.LazySets([2], lambda n: print("read") or np.eye(n)))
    >>> sets[0].shape, sets[0].shape
    read
    ((2, 2), (2, 2))
    """

    load: _CachingLoader

    def __init__(self, sets: Sequence[Any]) -> None:
        source = as_lazy(sets)
        super().__init__(enumerate(source.items), _CachingLoader(source.load))

    def keep(self, index: int, descriptors: Any) -> None:
        """Store set `index`, which was read elsewhere."""
        self.load.store(self.items[index][0], descriptors)


class _CachingLoader(WrappedLoader):
    def __init__(self, source: Loader) -> None:
        super().__init__(source)
        self._cache = Cache()

    def many(self, items: Sequence[Any]) -> Sequence[Any]:
        stored = {position: self._cache.get(position) for position, _ in items}
        # Only this program has written to the cache, so its pickles are its own.
        found = {position: pickle.loads(data) for position, data in stored.items() if data}
        missing = {position: item for position, item in items if position not in found}
        fresh = self.source.many(list(missing.values())) if missing else ()
        for position, raw in zip(missing, fresh, strict=True):
            found[position] = self.store(position, raw)
        return [found[position] for position, _ in items]

    def store(self, position: int, raw: Any) -> Any:
        descriptors = as_set(raw, position)
        self._cache.put(position, pickle.dumps(descriptors, protocol=5))
        return descriptors
