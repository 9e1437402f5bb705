"""Rewrite an OpenVINO graph so that its products and convolutions run in 8-bit integers.

Each token, or each photo's map, is scaled by its own range as it arrives. So nothing is calibrated,
and a photo's features do not depend on other photos. docs/performance.md has its cost.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from captionbench.core.hardware import cpu_has_vnni, pick_precision
from captionbench.encoders.openvino_network import OpenVinoNetwork, import_openvino

ops = import_openvino().opset13

LEVELS = 255
# Of each output. With fewer, rounding them takes the time that it saves, and its errors do not
# average out: such layers made three quarters of ResNet-50's error.
LEAST_INPUTS = 128
COLOURS = 3
KEEP_THE_SIGN = ("AvgPool", "Concat", "MaxPool")


class _Rounded(NamedTuple):
    """The values are about `integers * step + least`. A `least` of None is zero."""

    integers: Any
    step: Any
    least: Any


def int8_network(graph: Any) -> OpenVinoNetwork:
    """The layers that are not rounded run as with `auto`."""
    return OpenVinoNetwork(_in_int8(graph), pick_precision(torch.device("cpu")))


def _in_int8(graph: Any) -> Any:
    graph = graph.clone()
    tokens: dict[Any, _Rounded] = {}  # Queries, keys and values share their input.
    for node in graph.get_ordered_ops():
        if (weights := _weights_to_round(node)) is None:
            continue
        inputs = node.input_value(0)
        if node.get_type_name() == "Convolution":
            result = _convolution(node, weights)
        else:
            if inputs not in tokens:
                tokens[inputs] = _rounded(inputs, [-1])
            result = _product(node, tokens[inputs], weights)
        for reader in node.output(0).get_target_inputs():
            reader.replace_source_output(result.output(0))
    return graph


def _weights_to_round(node: Any) -> np.ndarray | None:
    """(outputs, inputs, height, width), for a layer that is worth it."""
    kind = node.get_type_name()
    if kind not in ("Convolution", "MatMul") or node.get_output_partial_shape(0).is_dynamic:
        return None
    source, how = node.input_value(1).get_node(), node.get_attributes()
    if source.get_type_name() != "Constant":
        return None
    weights = source.get_data()
    if kind == "MatMul" and weights.ndim == 2 and not how["transpose_a"]:
        weights = (weights if how["transpose_b"] else weights.T)[..., None, None]
    elif how.get("auto_pad") != "explicit":
        return None
    # A gate or a pooled vector has one place: it costs little, and all its error would show.
    has_places = np.prod(list(node.get_output_shape(0))) > len(weights)
    is_wide = weights[0].size >= LEAST_INPUTS and weights.shape[1] > COLOURS
    return weights if weights.ndim == 4 and is_wide and has_places else None


def _convolution(node: Any, weights: np.ndarray) -> Any:
    maps, how = node.input_value(0), node.get_attributes()
    before, after = how["pads_begin"], how["pads_end"]
    if any(before + after) and _may_be_negative(maps):  # Then the integer 0 is not the value 0.
        maps = ops.pad(maps, [0, 0, *before], [0, 0, *after], "constant").output(0)
        before = after = [0, 0]
    rounded, (kernel, sums) = _rounded(maps, [1, 2, 3]), _rounded_weights(weights)
    products = ops.convolution(
        rounded.integers, kernel, how["strides"], before, after, how["dilations"]
    )
    return _restored(products, rounded, sums[None, :, None, None])


def _product(node: Any, rounded: _Rounded, weights: np.ndarray) -> Any:
    """As a 1 × 1 convolution, whose kernel is twice as fast on a CPU without VNNI."""
    kernel, sums = _rounded_weights(weights)
    row = ops.reshape(rounded.integers, [1, 1, -1, weights.shape[1]], False)
    row = ops.convolution(ops.transpose(row, [0, 3, 1, 2]), kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    products = ops.reshape(ops.transpose(row, [0, 2, 3, 1]), list(node.get_output_shape(0)), False)
    return _restored(products, rounded, sums)


def _rounded(values: Any, axes: list[int]) -> _Rounded:
    least = ops.reduce_min(values, axes, True) if _may_be_negative(values) else None
    span = ops.reduce_max(values, axes, True)
    span = span if least is None else ops.subtract(span, least)
    step = ops.add(ops.multiply(span, _floats(1 / LEVELS)), _floats(1e-20))
    if least is not None:
        # So that zero stays zero. Beside one huge value most others round to it, and all alike.
        least = ops.multiply(ops.round(ops.divide(least, step)), step)
        values = ops.subtract(values, least)
    scaled = ops.multiply(values, ops.divide(_floats(1), step))
    limits = map(_floats, (0, LEVELS, 0, LEVELS))
    return _Rounded(ops.fake_quantize(scaled, *limits, LEVELS + 1), step, least)


def _rounded_weights(weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """With a step for each output. Also each output's sum of them."""
    # Without VNNI a CPU adds two products in 16 bits, which larger weights would overflow.
    largest = 127 if cpu_has_vnni() else 63
    steps = np.abs(weights).max((1, 2, 3), keepdims=True).clip(1e-20) / largest
    integers = np.ascontiguousarray(np.rint(weights / steps), np.int8)
    kernel = ops.multiply(ops.convert(ops.constant(integers), "f32"), _floats(steps))
    return kernel, integers.sum((1, 2, 3)) * steps.flatten()


def _restored(products: Any, rounded: _Rounded, sums: np.ndarray) -> Any:
    scaled = ops.multiply(products, rounded.step)
    if rounded.least is None:
        return scaled
    return ops.add(scaled, ops.multiply(rounded.least, _floats(sums)))


def _may_be_negative(values: Any) -> bool:
    source = values.get_node()
    if source.get_type_name() in KEEP_THE_SIGN:
        return any(map(_may_be_negative, source.input_values()))
    return source.get_type_name() != "Relu"


def _floats(values: float | np.ndarray) -> Any:
    return ops.constant(np.asarray(values, np.float32))
