"""The encoders and decoders that a search chooses among."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, NamedTuple

from captionbench.core.errors import UserError
from captionbench.core.installation import extra_command
from captionbench.decoders.registry import LORA, PRETRAINED
from captionbench.encoders.registry import HUB_PREFIX
from captionbench.experiment.layout import Layout
from captionbench.experiment.pairing import can_be_tuned
from captionbench.experiment.params import Params, parse_params, without_ensembles
from captionbench.experiment.parse_variants import SELF_CRITICAL_SUFFIX
from captionbench.experiment.workbench import Workbench


class Listed(NamedTuple):
    """Seconds for a photo on two cores of a Zen 5, which stand in until this machine's are known.

    `tuning` is an epoch of `lora`. `larger` is the next size of its family.
    """

    extraction: float
    tuning: float = 0.0
    larger: str = ""


SIGLIP, SMOLVLM = "hf:google/siglip2-", "hf:HuggingFaceTB/SmolVLM-"
LISTED = {
    "resnet18": Listed(0.008),
    "resnet50": Listed(0.018),
    "mobilenetv3_large_100.ra_in1k": Listed(0.005),
    "hf:facebook/dinov2-small": Listed(0.035, larger="hf:facebook/dinov2-base"),
    "hf:facebook/dinov2-base": Listed(0.12),
    f"{SIGLIP}base-patch16-224": Listed(0.09, larger=f"{SIGLIP}large-patch16-256"),
    f"{SIGLIP}large-patch16-256": Listed(0.3, larger=f"{SIGLIP}so400m-patch14-384"),
    f"{SIGLIP}so400m-patch14-384": Listed(1.3),  # by its size, as is Qwen2-VL
    PRETRAINED: Listed(0.28, 0.18, f"{SMOLVLM}500M-Instruct"),
    f"{SMOLVLM}500M-Instruct": Listed(0.28, 0.5, "hf:Qwen/Qwen2-VL-2B-Instruct"),
    "hf:Qwen/Qwen2-VL-2B-Instruct": Listed(2.5, 10.0),
}
UNLISTED = Listed(0.1, 0.7)
LARGEST_FOR_A_CPU = 1.0  # seconds of extraction
# The quickest comes first, so that there is soon a model.
ENCODERS = ("resnet18", "hf:facebook/dinov2-small", f"{SIGLIP}base-patch16-224")
SPARE = ("resnet50", "mobilenetv3_large_100.ra_in1k")  # for when the hub's cannot be had
DECODERS = ("transformer", "attention", LORA)
Pair = tuple[str, str]


@dataclass
class Field:
    """`encoders` and `decoders` are those that the user has named, if any.

    `rows` has the settings of every name that may be tried. `missing` says what is not installed.
    """

    encoders: Sequence[str]
    decoders: Sequence[str]
    rows: Params
    first_pairs: list[Pair]
    spare_pairs: list[Pair]
    missing: list[str] = field(default_factory=list)

    def is_lora(self, decoder: str) -> bool:
        return self.rows.decoders[decoder].is_lora

    def may_be_rewarded(self, decoder: str) -> bool:
        return not self.decoders or decoder + SELF_CRITICAL_SUFFIX in self.decoders

    def other_decoders(self, decoder: str) -> list[str]:
        """Of the same family."""
        is_lora = self.is_lora(decoder)
        return [d for d in self.rows.decoders if d != decoder and self.is_lora(d) == is_lora]

    def larger(self, encoder: str) -> str:
        from captionbench.core.hardware import pick_device

        if self.encoders or not (name := LISTED.get(encoder, UNLISTED).larger):
            return ""
        is_too_slow = LISTED[name].extraction > LARGEST_FOR_A_CPU
        return "" if is_too_slow and pick_device(self.rows.runtime.device).type == "cpu" else name


def field_for(
    values: Mapping[str, Any], layout: Layout, encoders: Sequence[str], decoders: Sequence[str]
) -> Field:
    """A wrong name or setting is refused here, before any work. Plug-ins must be loaded."""
    if has_a_fixed_table(values):
        raise UserError(
            "An ensemble, a file of captions, a ready-made captioner and finetune.decoders belong "
            "to a fixed table, which a search does not have. Leave them out, or leave out minutes."
        )
    variants = values["variants"] or {}
    bases = [d if d in variants else d.removesuffix(SELF_CRITICAL_SUFFIX) for d in decoders]
    first, *others = encoders or ENCODERS[:1]
    grid = {"encoder": first, "compare": others, "decoders": bases or list(DECODERS)}
    rows = parse_params({**values, **grid}, layout.work)
    scratch = [label for label, row in rows.decoders.items() if not row.is_lora][:1]
    lora = [label for label, row in rows.decoders.items() if row.is_lora][:1]

    has_hub, missing = bool(find_spec("transformers") and find_spec("peft")), []
    if encoders:
        bench, frozen = Workbench(layout, rows.runtime), list(rows.encoders)
        tunable = [name for name in frozen if lora and can_be_tuned(rows.encoders[name], bench)]
    else:  # A hub's model has no use without its weights.
        takes_hub = has_hub and values["extract"]["weights"] != "random"
        frozen = [name for name in ENCODERS if takes_hub or not name.startswith(HUB_PREFIX)]
        tunable = [PRETRAINED] if takes_hub else []
        if not has_hub:
            missing.append(
                "SigLIP 2, DINOv2 and SmolVLM, which often score twice as high, were not tried: "
                f"they need the extra [hf]. Run `{extra_command('hf')}`."
            )
    pairs = [
        (e, d) for names, own in ((frozen, scratch), (tunable, lora)) for e in names for d in own
    ]
    if not pairs:
        raise UserError(
            f"{lora[0]} tunes a pretrained language model, and there is none to try. Name one with "
            f"--encoder, such as {PRETRAINED}, which needs the extra [hf], or name another decoder."
        )
    spare = [] if encoders else [(name, decoder) for name in SPARE for decoder in scratch]
    return Field(encoders, decoders, rows, pairs, spare, missing)


def has_a_fixed_table(values: Mapping[str, Any]) -> bool:
    """Whether it has rows that are made of, or stand beside, those of `encoder` and `decoders`."""
    finetune, variants = values["finetune"], values["variants"] or {}
    is_tuned = isinstance(finetune, Mapping) and finetune.get("decoders")
    return bool(is_tuned) or without_ensembles(values)["variants"] != variants
