"""The `finetune` section of the parameters."""

from dataclasses import dataclass

from captionbench.settings import check_range


@dataclass(frozen=True)
class FinetuneSettings:
    decoders: tuple[str, ...] = ()
    epochs: int = 4
    patience: int = 2
    batch_images: int = 8
    encoder_learning_rate: float = 1e-5
    decoder_learning_rate: float = 2e-4
    share: float = 1.0

    def __post_init__(self) -> None:
        check_range("finetune.epochs", self.epochs, 1, 100_000)
        check_range("finetune.patience", self.patience, 1, 100_000)
        check_range("finetune.batch_images", self.batch_images, 1, 100_000)
        check_range("finetune.encoder_learning_rate", self.encoder_learning_rate, 1e-9, 1)
        check_range("finetune.decoder_learning_rate", self.decoder_learning_rate, 1e-9, 1)
        check_range("finetune.share", self.share, 0.01, 1)
