"""The GPU's checks of `lora`, on a tiny random model of SmolVLM's family."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import torch
from torch import Tensor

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
from benchmarks.tiny_model import save_tiny_model
from benchmarks.workload import Workload
from captionbench.core.runtime import RuntimeSettings
from captionbench.core.settings import Precision
from captionbench.decoders.pretrained.lora import Lora
from captionbench.decoders.registry import LORA
from captionbench.decoders.settings import CaptionSettings, DecoderConfig, LoraSettings
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.cache import FeatureCache
from captionbench.features.extraction import extract_with
from captionbench.features.records import located
from captionbench.training.loop import TrainingData, train_decoder
from captionbench.training.self_critical import train_self_critically
from captionbench.training.settings import SelfCriticalSettings, TrainSettings


def check_lora(work: Workload) -> Iterator[GpuCheck]:
    folder = save_tiny_model(work.scratch / "tiny")

    def extracted(device: torch.device, precision: Precision) -> FeatureCache:
        encoder = load_encoder("hf:generated/tiny", ExtractSettings(str(folder)))
        path, runtime = (
            folder.with_name(f"{device.type}-{precision}.h5"),
            RuntimeSettings(str(device)),
        )
        extract_with(encoder, work.root, work.photos, path, precision, runtime)
        return FeatureCache(path)

    cache = extracted(CPU, "fp32")
    data = TrainingData(cache, work.vocabulary, work.train, work.val, folder)
    expected = _tokens(data)
    for precision in precisions(work.device):
        found = _tokens(replace(data, cache=extracted(work.device, precision)))
        error, limit = max(map(relative_error, found, expected)), LARGEST_ERROR[precision]
        yield GpuCheck(f"lora, {precision}", "the worst photo's image tokens", error, limit)
    yield from _check_decoder(data, work.device)
    yield from _check_phases(data, work.device)


def _tokens(data: TrainingData) -> Tensor:
    return torch.from_numpy(data.cache.read("tokens", list(data.train)))


def _check_decoder(data: TrainingData, gpu: torch.device) -> Iterator[GpuCheck]:
    def decoder(device: torch.device, precision: Precision, is_full: bool = False) -> Lora:
        config = DecoderConfig(0, 0, own=asdict(LoraSettings(full_gradient=is_full)))
        built = Lora.untrained(config, data.vocabulary, located(data.cache.record, data.weights))
        torch.manual_seed(0)
        for weights, _ in built.parameter_rates():  # Half of them start at zero.
            weights.data.normal_(std=0.05)
        built.to(device).set_precision(precision)
        return built

    def gradients(device: torch.device, precision: Precision, is_full: bool) -> list[Tensor]:
        own = decoder(device, precision, is_full)
        captions = [list(map(own.tokenizer.encode, texts)) for texts in data.train.values()]
        loss = own.caption_loss(_tokens(data).to(device), captions, 0.0).cross_entropy
        return list(torch.autograd.grad(loss, [weights for weights, _ in own.parameter_rates()]))

    def captions(device: torch.device) -> list[str]:
        found = decoder(device, "fp32").search_captions(_tokens(data).to(device), CaptionSettings())
        return [written.text for written in found]

    for is_full in (False, True):
        expected = gradients(CPU, "fp32", is_full)
        for precision in precisions(gpu):
            label = f"lora, {precision}{', with model.full_gradient' if is_full else ''}"
            yield of_gradients(label, gradients(gpu, precision, is_full), expected, precision)
    yield of_captions(LORA, captions(gpu), captions(CPU))


def _check_phases(data: TrainingData, gpu: torch.device) -> Iterator[GpuCheck]:
    def losses(device: torch.device, precision: Precision) -> dict[str, float]:
        runtime, own = RuntimeSettings(str(device)), asdict(LoraSettings())
        settings = TrainSettings(epochs=3, learning_rate=0.05, stop_on="loss", precision=precision)
        model, first = train_decoder(LORA, data, None, settings, 0, runtime, own=own)
        _, second = train_self_critically(model, data, SelfCriticalSettings(1), runtime, precision)
        return {
            "the fall of the training loss": first[0].train_loss - first[-1].train_loss,
            "validation loss after self-critical training": second[-1].val_loss,
        }

    yield from of_losses("tune lora, {}", losses, gpu)
