"""The metrics by name: the built-in ones in the order of the papers' tables, then plug-ins."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Container, Iterable
from typing import TypeVar

from captionbench.core.errors import UserError, did_you_mean
from captionbench.core.registry import Registration, Registry
from captionbench.scoring.metrics import Metric

MetricClass = TypeVar("MetricClass", bound=type[Metric])

METRICS = Registry("metric")
METRICS.update(
    bleu1=Registration("captionbench.scoring.ngram_metrics:Bleu1"),
    bleu2=Registration("captionbench.scoring.ngram_metrics:Bleu2"),
    bleu3=Registration("captionbench.scoring.ngram_metrics:Bleu3"),
    bleu4=Registration("captionbench.scoring.ngram_metrics:Bleu4"),
    meteor=Registration("captionbench.scoring.meteor:Meteor"),
    rouge_l=Registration("captionbench.scoring.ngram_metrics:RougeL"),
    cider=Registration("captionbench.scoring.ngram_metrics:Cider"),
    spice=Registration("captionbench.scoring.official_spice:OfficialSpice"),
    spice_spacy=Registration("captionbench.scoring.spice.scorer:SpacySpice"),
)
METRIC_KEYS = tuple(METRICS)  # those of the papers
METRICS.update(
    cider_long=Registration("captionbench.scoring.ngram_metrics:LongCider"),
    made_up=Registration("captionbench.scoring.made_up:MadeUp"),
)
CIDERS = ("cider", "cider_long")  # Models are chosen and judged by the last that applies.
NEED_THE_PARSER = frozenset({"spice_spacy", "made_up"})
# Their keys are KIND:CHECKPOINT, so that no checkpoint's score passes for another's.
PHOTO_METRICS = {
    "photo_match": "captionbench.scoring.photo_match:PhotoMatch",
    "photo_ref_match": "captionbench.scoring.photo_match:PhotoRefMatch",
}
DEFAULT_JUDGE = "google/siglip2-base-patch16-224"
DEFAULT_READER = "sentence-transformers/all-MiniLM-L6-v2"
# What stands beside the metrics in the tables, the studies, per_image.csv and the JSON outputs.
_TAKEN = {
    *("encoder", "weights", "decoder", "encoder_params", "decoder_params", "top5_error", "seeds"),
    *("val_cider", "split", "tokenizer", "self_critical", "members", "speed", "position"),
    *("extract_precision", "train_precision", "beam", "label", "image_id", "name", "signature"),
    *("auto", "bleu", "findings", "outside", "judges_own", "leaked_photos", *PHOTO_METRICS),
    *("recommended", "unleaked_cider"),
}
_TAKEN_ENDINGS = ("_low", "_high", "_p", "_p_decoders", "_p_all", "_sd")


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
    if checkpoint := judge_of(name):
        return pkgutil.resolve_name(PHOTO_METRICS[name.partition(":")[0]]).by(checkpoint)
    return METRICS[name].load()


def judge_of(key: str) -> str:
    """The checkpoint of a metric that sees the photo. Empty for any other key."""
    kind, _, checkpoint = key.partition(":")
    return checkpoint if kind in PHOTO_METRICS and not key.endswith(_TAKEN_ENDINGS) else ""


def checkpoints_of(key: str) -> list[str]:
    """The judge; and with references their reader, which a key may name after a +."""
    judge, _, reader = judge_of(key).partition("+")
    if not judge:
        return []
    return [judge, reader or DEFAULT_READER] if key.startswith("photo_ref_match:") else [judge]


def metrics_among(keys: Iterable[str]) -> list[str]:
    """Those that name a metric, in the order of the tables."""
    keys = list(keys)
    return [key for key in METRICS if key in keys] + sorted(set(filter(judge_of, keys)))


def chosen_metrics(names: str | Iterable[str], spice: str = "spacy") -> list[str]:
    """The keys that `score.metrics` or `--metric` stands for. `spice` settles what `auto` has."""
    by_spice = {"spacy": "spice_spacy", "official": "spice"}
    unwanted = {"made_up", *by_spice.values()} - {by_spice.get(spice)}
    short = {"auto": METRICS.keys() - unwanted, "bleu": METRIC_KEYS[:4]}
    short |= {kind: [f"{kind}:{DEFAULT_JUDGE}"] for kind in PHOTO_METRICS}
    keys: list[str] = []
    for name in [names] if isinstance(names, str) else names:
        keys += short.get(name) or [re.sub(r":hf[:/]", ":", name)]  # as encoders are spelt
        if not metrics_among(keys[-1:]):
            known = [*METRICS, *short]
            raise UserError(
                f"A metric must be one of {', '.join(known)}, not '{name}'. "
                f"{did_you_mean(name, known)} Name a checkpoint as in photo_match:ORG/MODEL."
            )
    return metrics_among(keys)


def measure_among(keys: Container[str]) -> str:
    """The metric that decides, of those that were computed."""
    return "cider_long" if "cider_long" in keys else "cider"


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
