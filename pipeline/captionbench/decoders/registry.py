"""Decoder names. Free of torch, so that checking a name is quick."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

from captionbench.core.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from captionbench.decoders.base import Decoder


@dataclass(frozen=True)
class Entry:
    """`own_settings` are the keys of `model` that matter to this decoder but not to all."""

    target: str
    own_settings: tuple[str, ...] = ()

    @property
    def module(self) -> str:
        return self.target.partition(":")[0]


ATTENTION = ("attention_penalty", "deep_output")
LANGUAGE_CNN = ("window", "kernels", "activation", "pooling", "alignment", "recurrent")
DECODERS = {
    "nic": Entry("captionbench.decoders.nic:Nic"),
    "attention": Entry("captionbench.decoders.attention:SoftAttention", ATTENTION),
    "rnn": Entry("captionbench.decoders.baselines:Rnn"),
    "lstm": Entry("captionbench.decoders.baselines:Lstm"),
    "gru": Entry("captionbench.decoders.baselines:Gru"),
    "rhn": Entry("captionbench.decoders.baselines:Rhn"),
    "cnnl_rnn": Entry("captionbench.decoders.cnnl:CnnlRnn", LANGUAGE_CNN),
    "cnnl_lstm": Entry("captionbench.decoders.cnnl:CnnlLstm", LANGUAGE_CNN),
    "cnnl_gru": Entry("captionbench.decoders.cnnl:CnnlGru", LANGUAGE_CNN),
    "cnnl_rhn": Entry("captionbench.decoders.cnnl:CnnlRhn", LANGUAGE_CNN),
    "transformer": Entry("captionbench.decoders.transformer:Transformer", ("layers",)),
}


def decoder_class(name: str) -> "type[Decoder]":
    if name not in DECODERS:
        raise unknown_decoder(name, "decoders")
    return pkgutil.resolve_name(DECODERS[name].target)


def unknown_decoder(name: str, setting: str, variants: tuple[str, ...] = ()) -> UserError:
    valid = [*DECODERS, *variants]
    return UserError(
        f"{setting} names '{name}', which is not a decoder. {did_you_mean(name, valid)} "
        f"The decoders are: {', '.join(valid)}."
    )


def unused_settings(name: str) -> set[str]:
    """The keys of `model` that only other decoders read."""
    specific = {key for entry in DECODERS.values() for key in entry.own_settings}
    return specific - set(DECODERS[name].own_settings)
