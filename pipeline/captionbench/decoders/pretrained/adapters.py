"""PEFT's low-rank adapters on the language model of a vision-language model."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from captionbench.decoders.kernels.products import product

ADAPTER = "default"  # PEFT's name for a model's only one


def with_adapters(network: Any, rank: int) -> Any:
    """A `PeftModel` around `network`, whose language model has them on every linear layer."""
    from peft import LoraConfig, get_peft_model

    language = network.get_decoder()
    place = next(name for name, module in network.named_modules() if module is language)
    names = "|".join(sorted({name.rpartition(".")[2] for name in _linear_layers(network)}))
    targets = rf"{place}\..*\.({names})"  # The tower has layers of the same names.
    return get_peft_model(network, LoraConfig(r=rank, lora_alpha=rank, target_modules=targets))


def adapter_size(network: Any, rank: int) -> int:
    return rank * sum(
        one.in_features + one.out_features for one in _linear_layers(network).values()
    )


def adapted_layers(network: nn.Module) -> list[Any]:
    return [module for module in network.modules() if hasattr(module, "lora_A")]


def speed_up(network: nn.Module) -> None:
    """PEFT would convert each layer's inputs to fp32, and pass over its outputs three times."""
    for layer in adapted_layers(network):
        layer.forward = partial(_adapted, layer)


def _adapted(layer: Any, inputs: Tensor) -> Tensor:
    rows, frozen = inputs.flatten(0, -2), layer.base_layer
    down, up = (half[ADAPTER].weight.to(rows.dtype) for half in (layer.lora_A, layer.lora_B))
    outputs = product(rows, frozen.weight, frozen.bias).addmm_(rows @ down.T, up.T)
    return outputs.view(*inputs.shape[:-1], -1)


def _linear_layers(network: Any) -> dict[str, nn.Linear]:
    parts = network.get_decoder().named_modules()
    return {name: part for name, part in parts if isinstance(part, nn.Linear)}
