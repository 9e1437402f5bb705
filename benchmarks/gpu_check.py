"""Hold each kind of work on a GPU against the CPU in fp32, then print the GPU's rates.

The data is generated and the weights are random, so it needs no network, and no package beyond
torch, timm and h5py. `lora` is checked where transformers and peft are installed too.
"""

import argparse
import copy
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import machine, speed
from benchmarks.generated import write_generated
from benchmarks.gpu_agreement import (
    CPU,
    LARGEST_ERROR,
    GpuCheck,
    of_captions,
    of_gradients,
    of_losses,
    precisions,
    relative_error,
)
from benchmarks.gpu_lora import check_lora
from benchmarks.workload import Workload, make_workload
from captionbench.core.errors import UserError, exit_on_user_error, warn
from captionbench.core.hardware import autocast, pick_device
from captionbench.core.runtime import RuntimeSettings
from captionbench.core.settings import Precision
from captionbench.decoders.base import Decoder
from captionbench.decoders.kernels.cross_entropy import summed_cross_entropy
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.packing import pack_captions
from captionbench.decoders.registry import FROM_SCRATCH, decoder_class
from captionbench.decoders.settings import ModelSettings
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.cache import FeatureCache
from captionbench.features.extraction import extract_with
from captionbench.training.batching import Examples
from captionbench.training.finetuning import finetune
from captionbench.training.graphs import GraphedTeaching
from captionbench.training.loop import TrainingData, train_decoder
from captionbench.training.recipe import choose_recipe
from captionbench.training.self_critical import train_self_critically
from captionbench.training.settings import FinetuneSettings, SelfCriticalSettings, TrainSettings

IMAGES, HIDDEN_SIZE = 24, 64
ENCODERS = ["resnet18", "vit_tiny_patch16_224"]
RANDOM = ExtractSettings(weights="random")


def extracted(name: str, work: Workload, device: torch.device, precision: Precision) -> Path:
    path = work.scratch / f"{name}-{device.type}-{precision}.h5"
    encoder, runtime = load_encoder(name, RANDOM), RuntimeSettings(str(device))
    extract_with(encoder, work.root, work.photos, path, precision, runtime)
    return path


def check_extraction(name: str, work: Workload) -> Iterator[GpuCheck]:
    def regions(device: torch.device, precision: Precision) -> Tensor:
        cache = FeatureCache(extracted(name, work, device, precision))
        return torch.from_numpy(cache.read("regions", cache.image_ids))

    expected = regions(CPU, "fp32")
    for precision in precisions(work.device):
        error = max(map(relative_error, regions(work.device, precision), expected))
        label = f"extract {name}, {precision}"
        yield GpuCheck(label, "the worst photo's regions", error, LARGEST_ERROR[precision])


def gradients(
    decoder: Decoder,
    features: Tensor,
    work: Workload,
    device: torch.device,
    precision: Precision,
    first: int = 0,
    graphed: bool = False,
) -> list[Tensor]:
    """Of the images from `first` on."""
    decoder = copy.deepcopy(decoder).to(device)
    examples = Examples(features, work.train, work.vocabulary, device)
    recipe = choose_recipe(TrainSettings(batch_images=len(features)), len(features), len(features))
    teach = GraphedTeaching(decoder, examples, recipe, precision) if graphed else decoder
    captions = pack_captions(examples.tokens[first:], device)
    with autocast(device, precision):
        logits, penalty = teach(features[first:].to(device), captions)
    (summed_cross_entropy(logits, captions.targets, 0.1) + penalty).backward()
    return [weights.grad for weights in decoder.parameters() if weights.grad is not None]


def check_decoder(name: str, work: Workload, graphed: bool = False) -> Iterator[GpuCheck]:
    """Untrained, since a model of generated captions learns to ignore the image."""
    torch.manual_seed(0)
    decoder = decoder_class(name).untrained(work.config, work.vocabulary, {}).eval()
    assert isinstance(decoder, Decoder)
    features = torch.from_numpy(work.training_data().cache.read(decoder.reads, list(work.train)))
    decoder.feature_norm.fit(features)
    # A graph is captured on all the images, and must replay on another batch.
    first = len(features) // 2 if graphed else 0
    expected = gradients(decoder, features, work, CPU, "fp32", first)
    for precision in precisions(work.device):
        found = gradients(decoder, features, work, work.device, precision, first, graphed)
        label = f"{name}, {precision}{', as a CUDA graph' if graphed else ''}"
        yield of_gradients(label, found, expected, precision)
    if graphed:
        return

    def captions(device: torch.device) -> list[str]:
        return CaptionModel(name, decoder.to(device), work.vocabulary, {}, {}).caption(features)

    yield of_captions(name, captions(work.device), captions(CPU))


def check_phases(name: str, work: Workload, graphed: bool = False) -> Iterator[GpuCheck]:
    """Each phase whole. There is no dropout, since devices draw different random numbers."""
    cache = FeatureCache(extracted(name, work, CPU, "fp32"))
    data = TrainingData(cache, work.vocabulary, work.train, work.val)
    files = {photo.id: work.root / photo.path for photo in work.photos}
    sizes = ModelSettings(HIDDEN_SIZE, dropout=0, feature_dropout=0)
    recipe = TrainSettings(epochs=8, patience=8, learning_rate=0.02, stop_on="loss")

    def losses(device: torch.device, precision: Precision) -> dict[str, float]:
        runtime = RuntimeSettings(str(device), cuda_graphs=graphed)
        settings = replace(recipe, precision=precision)
        model, first = train_decoder("attention", data, sizes, settings, 0, runtime)
        encoder, once = load_encoder(name, RANDOM), FinetuneSettings(epochs=1)
        _, tuned = finetune(copy.deepcopy(model), encoder, data, files, once, runtime, precision)
        _, second = train_self_critically(model, data, SelfCriticalSettings(1), runtime, precision)
        return {
            "the fall of the training loss": first[0].train_loss - first[-1].train_loss,
            "fine-tuning's loss": tuned[-1].train_loss,
            "validation loss after self-critical training": second[-1].val_loss,
        }

    label = "train, {}, as a CUDA graph" if graphed else "train, {}"
    yield from of_losses(label, losses, work.device)


def default_checks(work: Workload, encoders: list[str]) -> Iterator[GpuCheck]:
    for name in encoders:
        yield from check_extraction(name, work)
    for name in FROM_SCRATCH:
        yield from check_decoder(name, work)
    yield from check_phases(encoders[0], work)
    if find_spec("transformers") and find_spec("peft"):
        yield from check_lora(work)
    else:
        warn("lora is not checked, since it needs transformers and peft.")


def graph_checks(work: Workload, encoder: str) -> Iterator[GpuCheck]:
    for name in FROM_SCRATCH:
        yield from check_decoder(name, work, graphed=True)
    yield from check_phases(encoder, work, graphed=True)


def failures(checks: Iterable[GpuCheck]) -> int:
    failed = 0
    for check in checks:
        print(check, flush=True)
        failed += not check.passed
    return failed


def graphs_pass(work: Workload, encoder: str) -> bool:
    """They are off by default, so their failure leaves the GPU usable."""
    try:
        return not failures(graph_checks(work, encoder))
    except RuntimeError:
        traceback.print_exc()
        return False


def main() -> None:
    parser = argparse.ArgumentParser("make gpu-check", description=__doc__)
    parser.add_argument("--device", help="as runtime.device; by default, the GPU")
    parser.add_argument("--encoders", nargs="+", default=ENCODERS, help="timm networks to check")
    parser.add_argument("--no-rates", action="store_true", help="stop after the checks")
    options = parser.parse_args()
    device = pick_device(options.device or "auto")
    if device == CPU and not options.device:
        raise UserError("PyTorch sees no GPU. Run `captionbench doctor` to find out why.")
    print(f"{machine.describe(device)}\n\n| Work | Compared | Relative error | Limit | Result |")
    print("|---|---|---:|---:|---|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        dataset = write_generated(folder / "photos", IMAGES, words=200)
        work = make_workload(dataset, folder / "photos", folder, device, "", HIDDEN_SIZE, IMAGES)
        work = replace(work, photos=dataset.images)
        if failed := failures(default_checks(work, options.encoders)):
            raise UserError(
                f"{failed} check(s) failed. Set runtime.device to cpu, and report the table."
            )
        graphs = device.type == "cuda" and graphs_pass(work, options.encoders[0])
    if device.type == "cuda" and not graphs:
        warn("CUDA graphs failed their checks. Leave runtime.cuda_graphs off, and report this.")
    if not options.no_rates:
        print()
        timed = ["extract", "train-nic", "train-attention", "beam-attention"]
        sizes = ["--rounds", "2", "--images", "2000" if device.type == "cuda" else "64"]
        speed.main(
            [*timed, "--device", str(device), *sizes, *(["--cuda-graphs"] if graphs else [])]
        )


if __name__ == "__main__":
    with exit_on_user_error():
        main()
