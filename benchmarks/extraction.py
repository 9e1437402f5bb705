"""Sides for extraction, in photos a second. The weights are random, so nothing is downloaded."""

import h5py
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.measuring import Round
from benchmarks.workload import Workload
from captionbench.core.hardware import pick_precision, reuse_freed_memory
from captionbench.core.prefetch import prefetched
from captionbench.core.runtime import RuntimeSettings
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.extraction import write_features

SETTINGS = ExtractSettings(weights="random", size=224)
PLAIN_BATCH = 32


def ours(work: Workload) -> Round:
    reuse_freed_memory()
    encoder = load_encoder(work.encoder, SETTINGS)
    sample = torch.stack([encoder.preprocessing.load(work.root / p.path) for p in work.photos[:2]])
    # Named, since `auto` judges a precision by features, and those of random weights mean nothing.
    fast = FastEncoder(encoder, sample, work.device, pick_precision(work.device))

    def extract() -> int:
        path = work.scratch / "ours.h5"
        write_features(encoder, fast, work.root, work.photos, path, RuntimeSettings())
        return len(work.photos)

    return extract


def decoding_alone(work: Workload) -> Round:
    """The rate beyond which a faster device would wait for its photos."""
    load = load_encoder(work.encoder, SETTINGS).preprocessing.load
    files = [work.root / photo.path for photo in work.photos]
    batches = [files[start : start + 8] for start in range(0, len(files), 8)]
    threads = RuntimeSettings().worker_count
    return lambda: sum(map(len, prefetched(lambda part: list(map(load, part)), batches, threads)))


class _Photos(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, work: Workload) -> None:
        self.files = [work.root / photo.path for photo in work.photos]
        steps = (
            transforms.Resize((224, 224)),
            transforms.ToTensor(),
            transforms.Normalize(0.45, 0.2),
        )
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.files[index]).convert("RGB"))


def plain(work: Workload) -> Round:
    network = timm.create_model(work.encoder, num_classes=0, global_pool="").to(work.device).eval()
    # On a CPU, workers would only take cores from the network.
    workers = 0 if work.device.type == "cpu" else 4
    loader = DataLoader(
        _Photos(work), PLAIN_BATCH, num_workers=workers, persistent_workers=workers > 0
    )

    @torch.no_grad()
    def extract() -> int:
        with h5py.File(work.scratch / "plain.h5", "w") as file:
            for number, images in enumerate(loader):
                file[str(number)] = network(images.to(work.device)).cpu().numpy()
        return len(work.photos)

    return extract
