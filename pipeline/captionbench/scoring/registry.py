"""The metrics by name: the built-in ones in the order of the papers' tables, then plug-ins."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from captionbench.core.errors import UserError
from captionbench.core.registry import Entry, Registry
from captionbench.scoring.metrics import Metric

MetricClass = TypeVar("MetricClass", bound=type[Metric])

METRICS = Registry("metric")
METRICS.update(
    bleu1=Entry("captionbench.scoring.ngram_metrics:Bleu1"),
    bleu2=Entry("captionbench.scoring.ngram_metrics:Bleu2"),
    bleu3=Entry("captionbench.scoring.ngram_metrics:Bleu3"),
    bleu4=Entry("captionbench.scoring.ngram_metrics:Bleu4"),
    meteor=Entry("captionbench.scoring.meteor:Meteor"),
    rouge_l=Entry("captionbench.scoring.ngram_metrics:RougeL"),
    cider=Entry("captionbench.scoring.ngram_metrics:Cider"),
    spice=Entry("captionbench.scoring.official_spice:OfficialSpice"),
    spice_spacy=Entry("captionbench.scoring.spice.scorer:SpacySpice"),
)
METRIC_KEYS = tuple(METRICS)  # the built-in ones
# What stands beside the metrics in the tables, the studies, per_image.csv and the JSON outputs.
_TAKEN = {
    *("encoder", "weights", "decoder", "encoder_params", "decoder_params", "top5_error", "seeds"),
    *("val_cider", "split", "tokenizer", "self_critical", "members", "speed", "position"),
    *("extract_precision", "train_precision", "beam", "label", "image_id", "name", "signature"),
}
_TAKEN_ENDINGS = ("_low", "_high", "_p", "_p_decoders", "_sd")


def register_metric(name: str) -> Callable[[MetricClass], MetricClass]:
    """A decorator for a subclass of `Metric`. `name` is its key in every output."""
    add: Callable[[MetricClass], MetricClass] = METRICS.register(name)
    if name in _TAKEN or name.endswith(_TAKEN_ENDINGS) or name.startswith("paper_"):
        raise UserError(
            f"'{name}' cannot name a metric, since the tables have other columns that are named "
            "so, or that begin with paper_ or end in one of "
            f"{', '.join(_TAKEN_ENDINGS)}. Give it another name."
        )

    def checked(metric: MetricClass) -> MetricClass:
        if fault := _fault_of(metric):
            raise UserError(f"The metric '{name}' {fault}.")
        return add(metric)

    return checked


def metric_class(name: str) -> type[Metric]:
    return METRICS[name].load()


def is_lower_better(key: str) -> bool:
    """`key` may also be `val_cider`."""
    return key in METRICS and metric_class(key).lower_is_better


def _fault_of(metric: object) -> str:
    if not (isinstance(metric, type) and issubclass(metric, Metric)):
        return "is no subclass of captionbench.Metric. Put @register_metric above one"
    if metric.statistics is Metric.statistics:
        return "computes nothing. Give it a method statistics(self, captions)"
    if inspect.isfunction(inspect.getattr_static(metric, "aggregate")):
        return "has an aggregate that takes self, but reports make no instance. Use @staticmethod"
    if not isinstance(metric.title, str):
        return f"has the title {metric.title!r}, which is not text. Give it a string"
    return ""
