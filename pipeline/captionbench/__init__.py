"""Compare image encoders and caption decoders on cached features. See docs/python.md."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from captionbench.captioning.captioner import Captioner as Captioner
    from captionbench.captioning.captioner import load as load
    from captionbench.captioning.own_encoder import load_tuned as load_tuned
    from captionbench.choosing.ranking import rank as rank
    from captionbench.core.errors import UserError as UserError
    from captionbench.datasets.demo import write_demo as write_demo
    from captionbench.datasets.readers.registry import register_reader as register_reader
    from captionbench.decoders.base import Decoder as Decoder
    from captionbench.decoders.base import DecoderConfig as DecoderConfig
    from captionbench.decoders.base import Memory as Memory
    from captionbench.decoders.base import Rows as Rows
    from captionbench.decoders.base import State as State
    from captionbench.decoders.base import Step as Step
    from captionbench.decoders.kernels.products import Linear as Linear
    from captionbench.decoders.model import load_model as load_model
    from captionbench.decoders.registry import register_decoder as register_decoder
    from captionbench.decoders.settings import CaptionSettings as CaptionSettings
    from captionbench.decoders.testing import DecoderTests as DecoderTests
    from captionbench.encoders.preprocessing import Preprocessing as Preprocessing
    from captionbench.encoders.registry import register_encoder as register_encoder
    from captionbench.experiment.exporting import export as export
    from captionbench.features.cache import FeatureCache as FeatureCache
    from captionbench.reporting.ranking import Ranking as Ranking
    from captionbench.runners.cluster import private_cluster as private_cluster
    from captionbench.runners.in_process import Results as Results
    from captionbench.runners.in_process import run as run
    from captionbench.scoring.api import compare as compare
    from captionbench.scoring.api import score as score
    from captionbench.scoring.metrics import Captions as Captions
    from captionbench.scoring.metrics import Metric as Metric
    from captionbench.scoring.registry import register_metric as register_metric
    from captionbench.scoring.scorer import Scorer as Scorer
    from captionbench.scoring.spice import SpacySpice as SpacySpice
    from captionbench.scoring.tools import available_tools as available_tools

__version__ = "0.2.0"

# Each is imported on first use, so that `import captionbench` needs no torch.
_HOMES = {
    "CaptionSettings": "decoders.settings",
    "Captioner": "captioning.captioner",
    "Captions": "scoring.metrics",
    "Decoder": "decoders.base",
    "DecoderConfig": "decoders.base",
    "DecoderTests": "decoders.testing",
    "FeatureCache": "features.cache",
    "Linear": "decoders.kernels.products",
    "Memory": "decoders.base",
    "Metric": "scoring.metrics",
    "Preprocessing": "encoders.preprocessing",
    "Ranking": "reporting.ranking",
    "Results": "runners.in_process",
    "Rows": "decoders.base",
    "Scorer": "scoring.scorer",
    "SpacySpice": "scoring.spice",
    "State": "decoders.base",
    "Step": "decoders.base",
    "UserError": "core.errors",
    "available_tools": "scoring.tools",
    "compare": "scoring.api",
    "export": "experiment.exporting",
    "load": "captioning.captioner",
    "load_model": "decoders.model",
    "load_tuned": "captioning.own_encoder",
    "private_cluster": "runners.cluster",
    "rank": "choosing.ranking",
    "register_decoder": "decoders.registry",
    "register_encoder": "encoders.registry",
    "register_metric": "scoring.registry",
    "register_reader": "datasets.readers.registry",
    "run": "runners.in_process",
    "score": "scoring.api",
    "write_demo": "datasets.demo",
}

# Only release 0.1's stages/run.py has that name. It imports modules that are gone.
if hasattr(sys.modules.get("__main__"), "restart_with_library"):
    sys.exit(
        "error: This project's stages/ are too old for the captionbench that is installed. Run "
        "`captionbench init .` in the project; its features and models are kept. If that writes "
        "stages/run.py.new, put it in the place of stages/run.py."
    )


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'captionbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"captionbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
