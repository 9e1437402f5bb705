"""The tensors of a user's checkpoint, which may hold several sets of weights."""

import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from captionbench.core.errors import UserError

State = dict[str, Tensor]
MAIN_SETS = ("state_dict", "model")
# A record that names no set is of the first of these that its file has.
UNNAMED_SETS = ("state_dict_ema", "model_ema", *MAIN_SETS)
_AVERAGE = re.compile(r"(?<![a-z])(ema|swa|avg|averaged?)(?![a-z])", re.IGNORECASE)
_SET_PREFIX = re.compile(rf"(model|student|teacher|\w*{_AVERAGE.pattern}\w*)\.")
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # of DistributedDataParallel and torch.compile
# torchvision's own DenseNet files have `norm.1` for `norm1`.
_OLD_DENSENET = re.compile(r"(denselayer\d+\.(?:norm|conv))\.(?=[12]\.)")


class WeightSet(NamedTuple):
    """`name` is for the record. It is empty where `unnamed_set` gives the same tensors."""

    state: State
    name: str = ""


def main_set(file: Path, by_prefix: bool = True) -> WeightSet:
    """The trained weights, and not their moving average.

    Without `by_prefix`, the tensors' names are the network's own, however they begin.
    """
    content = state = _read(file)
    path: list[str] = []
    while sets := _sets_in(state) or (_sets_by_prefix(state) if by_prefix else {}):
        path.append(_choose(sets, file))
        state = sets[path[-1]]
    if by_prefix and len(plain_names(state)) < len(state):
        raise _ambiguous(file, ["with the prefix module.", "without it"])
    return WeightSet(state, "" if state is _unnamed(content) else ".".join(path))


def unnamed_set(file: Path) -> WeightSet:
    return WeightSet(_unnamed(_read(file)))


def plain_names(state: State) -> State:
    """Without the prefixes of training's wrappers."""
    return {_OLD_DENSENET.sub(r"\1", _WRAPPERS.sub("", key)): one for key, one in state.items()}


def _read(file: Path) -> dict[str, Any]:
    """Tensors only, so no code in the file runs."""
    if file.suffix == ".safetensors":
        return load_file(file)
    with torch.serialization.safe_globals([Namespace]):  # a training script's arguments
        return torch.load(file, map_location="cpu", weights_only=True)


def _unnamed(content: dict[str, Any]) -> State:
    return next((content[key] for key in UNNAMED_SETS if content.get(key) is not None), content)


def _sets_in(content: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in content.items()
        if isinstance(value, Mapping) and _has_weights(value)
    }


def _has_weights(value: object) -> bool:
    """An optimiser's state has none, nor have a scheduler's, or scores."""
    if isinstance(value, Mapping):
        return "param_groups" not in value and any(map(_has_weights, value.values()))
    return isinstance(value, Tensor) and value.ndim > 1


def _sets_by_prefix(state: State) -> dict[str, State]:
    """As a module saves them that holds the networks, such as one of Lightning."""
    sets: dict[str, State] = defaultdict(dict)
    for key, value in plain_names(state).items():
        if not (prefix := _SET_PREFIX.match(key)):
            return {}
        sets[prefix[1]][key[prefix.end() :]] = value
    return sets


def _choose(sets: Mapping[str, Any], file: Path) -> str:
    trained = [name for name in sets if not _AVERAGE.search(name)]
    first, *others = names = [name for name in MAIN_SETS if name in sets] or trained or list(sets)
    if not all(_are_equal(sets[first], sets[other]) for other in others):
        raise _ambiguous(file, names)
    return first


def _are_equal(one: Any, other: Any) -> bool:
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(_are_equal(one[k], other[k]) for k in one)
    return isinstance(one, Tensor) and isinstance(other, Tensor) and torch.equal(one, other)


def _ambiguous(file: Path, names: list[str]) -> UserError:
    return UserError(
        f"{file} holds several sets of weights ({', '.join(names)}), and nothing says which one "
        "you mean. Save that one as a file of its own, with torch.save(state_dict, FILE), and "
        "name that file in extract.weights."
    )
