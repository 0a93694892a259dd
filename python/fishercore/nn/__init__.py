"""The encoders as PyTorch layers. Needs the ``deep`` extra; see docs/pytorch.md."""

from .._running.extras import require

require("torch", "deep")

from .encoding import Encoding  # noqa: E402

__all__ = ["Encoding"]
