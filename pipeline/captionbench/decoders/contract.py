"""All that training, captioning, the model file and the export know of a decoder.

`base.Decoder` meets it with the words of the training captions. A decoder that has a tokenizer and
a generation of its own subclasses `AbstractDecoder` itself.

The caller sets the mode, the precision and whether gradients are kept. The names here are long, as
they must not hide a layer of a user's decoder, such as `self.attention`.

Shapes: N photos, K captions for each, R regions, D feature width.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from torch import Tensor, nn

from captionbench.core.settings import Precision
from captionbench.datasets.vocabulary import Vocabulary
from captionbench.decoders.settings import WIDEST, CaptionSettings, DecoderConfig
from captionbench.features.cache import FeatureKind

Tokens = Sequence[Sequence[Sequence[int]]]  # each photo's captions, as the tokenizer's numbers
WordWeights = tuple[list[str], Tensor]  # a caption's words, and their attention (words, R)


class CaptionTokenizer(Protocol):
    """Two are equal if they give the same numbers."""

    def __len__(self) -> int: ...

    def encode(self, caption: str, /) -> list[int]:
        """The numbers to predict, with the end mark. Training asks once for each caption."""

    def decode(self, numbers: Iterable[int], /) -> str: ...


class SummedLoss(NamedTuple):
    cross_entropy: Tensor  # over all the tokens of a batch
    penalty: Tensor | float = 0.0  # minimised with it, but not shown in the curve


class Written(NamedTuple):
    text: str
    log_probability: float | None = None


class Sampled(NamedTuple):
    """The reward cuts `text` into words, unless the tokens are `words` already."""

    text: str
    tokens: Sequence[int]
    has_ended: bool  # or else it was cut at the limit of length
    words: Sequence[str] | None = None


class AbstractDecoder(nn.Module, ABC):
    reads: ClassVar[FeatureKind]
    # Keys hold it in place of a built-in decoder's code. Raise it when the numbers change.
    version: ClassVar[int] = 1
    # Its default settings: a dataclass of its own ones, and what `auto` means for the others.
    Settings: ClassVar[type | None] = None
    widest_auto_size: ClassVar[int] = WIDEST
    least_auto_epochs: ClassVar[int] = 10
    least_auto_updates: ClassVar[int] = 700
    auto_captions_per_batch: ClassVar[int] = 160
    joins_ensembles: ClassVar[bool] = False  # if it has `search_together`

    tokenizer: CaptionTokenizer

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.settings: Any = self.Settings and self.Settings(**config.own)

    # Making and storing it

    @classmethod
    @abstractmethod
    def untrained(
        cls, config: DecoderConfig, vocabulary: Vocabulary, feature_record: Mapping[str, Any]
    ) -> Self:
        """With its `tokenizer`, and with the weights that `config.base` names, or a `UserError`.

        `vocabulary` is of the training captions, and `feature_record` says what encoder it reads.
        """

    @classmethod
    def base_identity(cls, own: Mapping[str, Any]) -> str:
        """The name and revision of any weights that it does not store, given its own settings.

        It becomes `config.base`, which the model's key and its file hold.
        """
        return ""

    def stored_state(self) -> dict[str, Tensor]:
        """The part of `state_dict` that goes into checkpoints and the model's file."""
        return self.state_dict()

    def load_stored_state(self, stored: Mapping[str, Tensor]) -> None:
        due = self.stored_state()
        base = {name: value for name, value in self.state_dict().items() if name not in due}
        self.load_state_dict({**base, **stored})

    def set_precision(self, precision: Precision) -> None:
        """For frozen weights, which autocast would convert anew at each use."""

    # Training

    def start_from_data(self, features: Tensor, captions: Tokens) -> None:
        """Before the first update, with a sample of the training features and all the captions."""

    def parameter_rates(self) -> list[tuple[nn.Parameter, float]]:
        """What is trained, each with its share of the learning rate under `scaled_adam`."""
        return [(weights, 1.0) for weights in self.parameters() if weights.requires_grad]

    @abstractmethod
    def remember(self, features: Tensor) -> Any:
        """The memory: all work that is done once a photo, from (N, R, D) or else (N, D)."""

    @abstractmethod
    def caption_loss(self, memory: Any, captions: Tokens, smoothing: float) -> SummedLoss:
        """Of each token, given the true ones before it, with this label smoothing."""

    @abstractmethod
    def sample_captions(
        self, memory: Any, per_photo: int, greedy: bool = False
    ) -> list[list[Sampled]]:
        """Drawn with torch's generator, which a checkpoint restores."""

    @abstractmethod
    def sample_log_probabilities(self, memory: Any, samples: Tokens) -> Tensor:
        """(N, K), in the distribution that `sample_captions` draws from."""

    # Captioning

    @abstractmethod
    def search_captions(self, memory: Any, settings: CaptionSettings) -> list[Written]:
        """The best caption for each photo."""

    def search_together(
        self,
        members: Sequence[Self],
        memories: Sequence[Any],
        shares: Sequence[float],
        settings: CaptionSettings,
    ) -> list[Written]:
        """By the mean of the predictions of `members`, which all have its tokenizer."""
        raise NotImplementedError

    def attention_maps(self, memory: Any, captions: Sequence[str]) -> list[WordWeights]:
        """Where it looks while it writes each photo's caption. Empty if it cannot say."""
        return []
