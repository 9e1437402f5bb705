"""Compare image encoders and caption decoders on cached features.

`captionbench.load(MODEL).caption(PHOTOS)` captions new photos with a trained model.
"""

import importlib
from typing import Any

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # On first use, so that neither `--help` nor a stage's fingerprint takes in the encoders.
    if name in ("load", "Captioner"):
        return getattr(importlib.import_module("captionbench.captioning.captioner"), name)
    raise AttributeError(f"module 'captionbench' has no attribute '{name}'")
