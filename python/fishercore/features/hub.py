"""Finds a model's files in a folder, or fetches them from the Hugging Face hub.

Everything is then loaded from that folder. Given a name, transformers would describe this machine
to the hub, and might ask a service there to convert the weights.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .._running.extras import require
from ..errors import InputError

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


class ModelFiles:
    """The files of one revision of a model. `revision` is None for a folder."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, None
        self.folder = Path(name)
        self._remote = not self.folder.is_dir()
        try:
            if self._remote:
                # The hub's cache names a snapshot by its commit, which pins every other file.
                self.folder = self._download("config.json", revision).parent
                self.revision = self.folder.name
            self.config = self.read("config.json")
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot load {name!r} as a model folder or a Hugging Face name: {error}"
            ) from error

    def read(self, file: str) -> dict[str, Any]:
        return json.loads((self.folder / file).read_text(encoding="utf-8"))

    def has(self, file: str) -> bool:
        """Fetch a file if need be, and say whether the model has it."""
        if self._remote and not (self.folder / file).exists():
            try:
                self._download(file, self.revision)
            except require("huggingface_hub.errors", "deep").EntryNotFoundError:
                return False
        return (self.folder / file).exists()

    def fetch_weights(self) -> None:
        for file in _WEIGHTS:
            if self.has(file):
                return
            index = f"{file}.index.json"
            if self.has(index) and all(map(self.has, set(self.read(index)["weight_map"].values()))):
                return
        raise InputError(f"cannot find the weights of {self.name!r}: {' or '.join(_WEIGHTS)}")

    def _download(self, file: str, revision: str | None) -> Path:
        hub = require("huggingface_hub", "deep")
        # Left on, the client reports the version of PyTorch and which tools it sees running.
        require("huggingface_hub.constants", "deep").HF_HUB_DISABLE_TELEMETRY = True
        return Path(hub.hf_hub_download(self.name, file, revision=revision))
