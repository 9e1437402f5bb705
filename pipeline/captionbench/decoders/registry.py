"""Decoder names. Free of torch, so that checking a name is quick."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from captionbench.core.errors import UserError, did_you_mean, some_of
from captionbench.core.registry import Registration, Registry
from captionbench.core.settings import field_names
from captionbench.decoders.settings import LoraSettings, ModelSettings

if TYPE_CHECKING:
    from captionbench.decoders.contract import AbstractDecoder

Kind = TypeVar("Kind", bound="type[AbstractDecoder]")
ATTENTION = ("attention_penalty", "deep_output")
LANGUAGE_CNN = ("window", "kernels", "activation", "pooling", "alignment", "recurrent")
LORA = "lora"
PRETRAINED = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"  # what it tunes, if the user names nothing
DECODERS = Registry("decoder")
DECODERS.update(
    nic=Registration("captionbench.decoders.nic:Nic", ()),
    attention=Registration("captionbench.decoders.attention:SoftAttention", ATTENTION),
    rnn=Registration("captionbench.decoders.baselines:Rnn", ()),
    lstm=Registration("captionbench.decoders.baselines:Lstm", ()),
    gru=Registration("captionbench.decoders.baselines:Gru", ()),
    rhn=Registration("captionbench.decoders.baselines:Rhn", ()),
    cnnl_rnn=Registration("captionbench.decoders.cnnl:CnnlRnn", LANGUAGE_CNN),
    cnnl_lstm=Registration("captionbench.decoders.cnnl:CnnlLstm", LANGUAGE_CNN),
    cnnl_gru=Registration("captionbench.decoders.cnnl:CnnlGru", LANGUAGE_CNN),
    cnnl_rhn=Registration("captionbench.decoders.cnnl:CnnlRhn", LANGUAGE_CNN),
    transformer=Registration("captionbench.decoders.transformer:Transformer", ("layers",)),
)
FROM_SCRATCH = tuple(DECODERS)  # They read any encoder.
DECODERS[LORA] = Registration("captionbench.decoders.pretrained.lora:Lora", ())


@dataclasses.dataclass(frozen=True)
class DecoderFacts:
    """What a plan needs of a decoder's class, as plain values that it can keep without torch.

    `AbstractDecoder` says what they mean.
    """

    name: str
    reads: str
    version: int
    widest_auto_size: int
    least_auto_epochs: int
    least_auto_updates: int
    auto_captions_per_batch: int
    joins_ensembles: bool
    base: str


def decoder_facts(name: str, own: Mapping[str, Any]) -> DecoderFacts:
    """It imports torch. `own` has the values of the decoder's own `Settings`."""
    kind = decoder_class(name)
    of_class = (key for key in field_names(DecoderFacts) if key not in ("name", "base"))
    values = {key: getattr(kind, key) for key in of_class}
    return DecoderFacts(name, **values, base=kind.base_identity(own))


def register_decoder(name: str) -> Callable[[Kind], Kind]:
    """Make a `Decoder` subclass a name for `decoders`."""
    add = DECODERS.register(name)

    def checked(kind: Kind) -> Kind:
        if fault := _fault_of(kind):
            raise UserError(f"The decoder '{name}' {fault}. docs/python.md has the contract.")
        return add(kind)

    return checked


def decoder_class(name: str) -> "type[AbstractDecoder]":
    if name not in DECODERS:
        raise unknown_decoder(name, "decoders")
    return DECODERS[name].load()


def unknown_decoder(name: str, setting: str, variants: tuple[str, ...] = ()) -> UserError:
    valid = [*DECODERS, *variants]
    return UserError(
        f"{setting} names '{name}', which is not a decoder. {did_you_mean(name, valid)} "
        f"The decoders are: {', '.join(valid)}. For one of your own, list its file in plugins."
    )


def unused_settings(name: str) -> set[str]:
    """The keys of `model` that only other decoders read. A plug-in may read any."""
    if name == LORA:
        return set(field_names(ModelSettings))
    if (own := DECODERS[name].own_settings) is None:
        return set()
    return {key for entry in DECODERS.values() for key in entry.own_settings or ()} - set(own)


def own_settings() -> dict[str, type]:
    """The `Settings` of each decoder that has them."""
    kinds = {name: entry.load().Settings for name, entry in DECODERS.plugins().items()}
    return {LORA: LoraSettings} | {name: settings for name, settings in kinds.items() if settings}


def _fault_of(kind: "type[AbstractDecoder]") -> str:
    from captionbench.decoders.contract import AbstractDecoder

    if not (isinstance(kind, type) and issubclass(kind, AbstractDecoder)):
        return "must be a subclass of captionbench.Decoder"
    if inspect.isabstract(kind):
        return f"lacks {some_of(sorted(kind.__abstractmethods__))}"
    if getattr(kind, "reads", None) not in ("regions", "region_mean", "pooled"):
        return "must set `reads` to 'regions', 'region_mean' or 'pooled'"
    if kind.Settings is None:
        return ""
    if not dataclasses.is_dataclass(kind.Settings) or any(
        field.default is field.default_factory is dataclasses.MISSING
        for field in dataclasses.fields(kind.Settings)
    ):
        return "must have as `Settings` a dataclass with a default for each field"
    try:
        json.dumps(dataclasses.asdict(kind.Settings()))
    except TypeError:
        return "must keep to numbers, text, booleans, lists and dicts in its `Settings`"
    if taken := sorted(set(field_names(kind.Settings)) & set(field_names(ModelSettings))):
        return f"has the setting {taken[0]}, as `model` has. Rename it, or read config.{taken[0]}"
    return ""
