"""Sides for extraction, in photos a second. The weights are random, so none are downloaded."""

from collections.abc import Callable

import h5py
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.measuring import Round
from benchmarks.workload import Workload
from captionbench.core.hardware import autocast, pick_precision
from captionbench.core.prefetch import prefetched
from captionbench.core.runtime import RuntimeSettings, reuse_freed_memory
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.openvino_network import import_openvino
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.extraction import BATCH_SIZE, write_features

SETTINGS = ExtractSettings(weights="random", size=224)
PLAIN_BATCH = 32


def ours(work: Workload, openvino: bool = True, int8: bool = False) -> Round:
    reuse_freed_memory()
    encoder = load_encoder(work.encoder, SETTINGS)
    sample = torch.stack([encoder.preprocessing.load(work.root / p.path) for p in work.photos[:2]])
    precision = "int8" if int8 else pick_precision(work.device)
    # Unchecked, since that judges by features, and those of random weights mean nothing.
    fast = FastEncoder(encoder, sample, work.device, precision, openvino, check=False)
    print(f"{work.encoder} runs in {fast.precision}{' on OpenVINO' if fast.on_openvino else ''}")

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
    network = load_encoder(work.encoder, SETTINGS).backbone.to(work.device)
    # On a CPU, workers would only take cores from the network.
    workers = 0 if work.device.type == "cpu" else 4
    loader = DataLoader(
        _Photos(work), PLAIN_BATCH, num_workers=workers, persistent_workers=workers > 0
    )

    @torch.no_grad()
    def extract() -> int:
        with h5py.File(work.scratch / "plain.h5", "w") as file:
            for number, images in enumerate(loader):
                file[str(number)] = network(images.to(work.device))[0].cpu().numpy()
        return len(work.photos)

    return extract


def ready_tensors(work: Workload) -> tuple[torch.nn.Module, torch.Tensor]:
    """For another runtime: the network, and all the photos as its input."""
    photos = _Photos(work)
    images = torch.stack([photos[place] for place in range(len(photos))])
    return load_encoder(work.encoder, SETTINGS).backbone.to(work.device), images.to(work.device)


def compiled(work: Workload) -> Round:
    """`torch.compile`, with frozen weights and channels-last memory, in our precision."""
    from torch._inductor import config

    reuse_freed_memory()
    config.freezing = True
    network, images = ready_tensors(work)
    batches = images.to(memory_format=torch.channels_last).split(BATCH_SIZE[work.device.type])
    run: Callable[[torch.Tensor], object] = torch.compile(network, dynamic=False)

    @torch.no_grad()
    def extract() -> int:
        with autocast(work.device, pick_precision(work.device)):
            for batch in batches:
                run(batch)
        return len(images)

    return extract


def openvino_alone(work: Workload) -> Round:
    """With its own choices for throughput, in our precision."""
    openvino, (network, images) = import_openvino(), ready_tensors(work)
    graph = openvino.convert_model(network, example_input=images[:1], input=[images[:1].shape])
    options = {
        "PERFORMANCE_HINT": "THROUGHPUT",
        "INFERENCE_PRECISION_HINT": "bf16" if pick_precision(work.device) == "bf16" else "f32",
    }
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(graph, "CPU", options))

    def extract() -> int:
        for image in images.numpy():
            queue.start_async(image[None])
        queue.wait_all()
        return len(images)

    return extract
