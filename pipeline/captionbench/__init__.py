"""Compare image encoders and caption decoders on cached features. See docs/python.md."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from captionbench.compat import MOVED, MovedModules

if TYPE_CHECKING:
    from captionbench.captioning.captioner import Captioner as Captioner
    from captionbench.captioning.captioner import load as load
    from captionbench.core.errors import UserError as UserError
    from captionbench.datasets.readers.registry import register_reader as register_reader
    from captionbench.decoders.base import Decoder as Decoder
    from captionbench.decoders.base import Step as Step
    from captionbench.decoders.registry import register_decoder as register_decoder
    from captionbench.encoders.preprocessing import Preprocessing as Preprocessing
    from captionbench.encoders.registry import register_encoder as register_encoder
    from captionbench.experiment.exporting import export as export
    from captionbench.reporting.ranking import Ranking as Ranking
    from captionbench.runners.in_process import Results as Results
    from captionbench.runners.in_process import run as run
    from captionbench.runners.ranking import rank as rank
    from captionbench.scoring.api import compare as compare
    from captionbench.scoring.api import score as score
    from captionbench.scoring.metrics import Captions as Captions
    from captionbench.scoring.metrics import Metric as Metric
    from captionbench.scoring.registry import register_metric as register_metric

__version__ = "0.2.0"

# Each is imported on first use, so that `import captionbench` needs no torch.
_HOMES = {
    "Captioner": "captioning.captioner",
    "Captions": "scoring.metrics",
    "Decoder": "decoders.base",
    "Metric": "scoring.metrics",
    "Preprocessing": "encoders.preprocessing",
    "Ranking": "reporting.ranking",
    "Results": "runners.in_process",
    "Step": "decoders.base",
    "UserError": "core.errors",
    "compare": "scoring.api",
    "export": "experiment.exporting",
    "load": "captioning.captioner",
    "rank": "runners.ranking",
    "register_decoder": "decoders.registry",
    "register_encoder": "encoders.registry",
    "register_metric": "scoring.registry",
    "register_reader": "datasets.readers.registry",
    "run": "runners.in_process",
    "score": "scoring.api",
}

sys.meta_path.insert(0, MovedModules())


def __getattr__(name: str) -> Any:
    if name in MOVED:  # as in `except captionbench.errors.UserError`
        return importlib.import_module(f"captionbench.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'captionbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"captionbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
