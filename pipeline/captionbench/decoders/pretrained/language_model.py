"""A vision-language model without its tower: it reads image tokens, and scores or writes text.

Shapes: N photos, T image tokens, W width, C tokens of all captions, V vocabulary.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from captionbench.core.hub import quiet_transformers
from captionbench.core.runtime import release_freed_memory
from captionbench.core.settings import Auto
from captionbench.decoders.contract import Tokens
from captionbench.decoders.kernels.products import product, time_loop
from captionbench.decoders.pretrained.adapters import speed_up
from captionbench.decoders.pretrained.attention import use_own_attention
from captionbench.decoders.pretrained.dialogue import Dialogue
from captionbench.decoders.pretrained.packing import Packed
from captionbench.decoders.pretrained.prefix import Prefix
from captionbench.decoders.pretrained.reading import Reading
from captionbench.decoders.pretrained.writing import Writing

# Of tokens times layers times width, whose activations are kept for one backward pass. On a CPU
# that is about a dozen of SmolVLM's photos with one caption each.
MOST_ACTIVATIONS = {"cpu": 25e6, "other": 50e6}
TIMES_FEWER_IN_FP32 = 3  # Each is twice as large, and the weights leave less room for them.
# The same product for the keys and values of a search. More photos make a CPU no faster.
MOST_CACHED = {"cpu": 150e6, "other": 400e6}
SCORES_AS_ONE_OF_WIDTH = 20  # So many attention scores take as much memory.
# For a photo. With one, sparing its backward pass costs over a point of CIDEr, and with five not.
CAPTIONS_FOR_THE_SHORTCUT = 5
Result = TypeVar("Result")


class LanguageModel(nn.Module):
    """The adapters always act on the prefix too, so that they can be merged into plain weights.

    Without `full_gradient`, what they do there is taken as given, which spares its backward pass.
    """

    def __init__(
        self, network: Any, dialogue: Dialogue, full_gradient: bool | Auto = "auto"
    ) -> None:
        super().__init__()
        self.network, self.dialogue, self._full_gradient = network, dialogue, full_gradient
        self._language: Callable[[], Any] = network.get_decoder
        for name, part in list(network.base_model.named_children()):
            if part is not self._language():
                setattr(network.base_model, name, None)
        speed_up(network)
        use_own_attention(self._language())
        self._prefix: Prefix | None = None

    @property
    def prefix(self) -> Prefix:
        """It follows the weights to their device and type."""
        now, known = (self.network.device, self.network.dtype), self._prefix
        if known is None or (known.embeddings.device, known.embeddings.dtype) != now:
            with quiet_transformers(), self._in_own_precision():
                known = self._prefix = Prefix.observed(self.network, self.dialogue.question())
        return known

    def predicted(
        self, tokens: Tensor, captions: Tokens, judge: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """What `judge` makes of logits (C, V) and their targets (C,), joined over parts of N."""
        has_few = sum(map(len, captions)) < CAPTIONS_FOR_THE_SHORTCUT * len(captions)
        is_full = has_few if self._full_gradient == "auto" else self._full_gradient

        def judged(tokens: Tensor, captions: Tokens) -> Tensor:
            packed, head = Packed.of(self.prefix, captions), self.network.get_output_embeddings()
            with self._in_own_precision():
                with torch.set_grad_enabled(is_full and torch.is_grad_enabled()):
                    photos = Reading(self._language(), self.prefix, tokens)
                logits = product(packed.outputs(photos), head.weight, head.bias)
                return judge(logits, packed.targets)

        longest = max(sum(map(len, own)) for own in captions)
        size = self._photos_within(MOST_ACTIVATIONS, longest, is_full)
        if self.network.dtype == torch.float32:
            size = max(1, size // TIMES_FEWER_IN_FP32)
        ends = reversed(range(len(tokens), 0, -size))
        *earlier, last = (slice(max(0, end - size), end) for end in ends)
        # The last part's gradient is due first. Each other is then computed again, so that only
        # one takes memory.
        parts = [checkpoint(judged, tokens[n], captions[n], use_reentrant=False) for n in earlier]
        return torch.cat([*parts, judged(tokens[last], captions[last])])

    @torch.no_grad()
    def written(
        self, tokens: Tensor, caption_tokens: int, write: Callable[[Writing], list[Result]]
    ) -> list[Result]:
        """What `write` gives for each photo, whose rows come to `caption_tokens` at most."""
        most = self._photos_within(MOST_CACHED, caption_tokens)
        parts = tokens.tensor_split(math.ceil(len(tokens) / most))
        release_freed_memory()  # The loop packs a copy of the weights, which fits into no gap.
        with self._in_own_precision(), time_loop():
            return [
                one for part in parts for one in write(Writing(self.network, self.prefix, part))
            ]

    def _photos_within(
        self, budgets: Mapping[str, float], caption_tokens: int, keeps_prefix: bool = True
    ) -> int:
        budget = budgets.get(self.network.device.type, budgets["other"])
        config, length = self._language().config, len(self.prefix) + caption_tokens
        width = config.hidden_size + config.num_attention_heads * length / SCORES_AS_ONE_OF_WIDTH
        kept = length if keeps_prefix else caption_tokens
        return max(1, int(budget // (kept * config.num_hidden_layers * width)))

    def _in_own_precision(self) -> torch.autocast:
        """That of its frozen weights, as transformers runs it. Autocast would only add copies."""
        return torch.autocast(self.network.device.type, enabled=False)
