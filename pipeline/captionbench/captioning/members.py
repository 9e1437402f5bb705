"""A variant that is an ensemble: its members among the table's cells, and their weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, Literal, NamedTuple

from captionbench.core.errors import UserError
from captionbench.core.settings import cast_value, check_keys
from captionbench.core.storage import content_digest
from captionbench.features.records import parts_of

IN_A_CLONE = "In a clone, `dvc pull` fetches the models that were pushed to a DVC remote."
ENSEMBLE = "ensemble"  # stands for the decoder in an ensemble's row
Weights = Literal["fit", "equal"] | tuple[float, ...]


class Member(NamedTuple):
    encoder: str
    decoder: str
    seed: int


@dataclass(frozen=True)
class EnsembleVariant:
    """Each of `patterns` has some of a member's keys, and stands for all cells that match."""

    listed_in: ClassVar = "ensembles"

    patterns: tuple[Mapping[str, Any], ...]
    weights: Weights


@dataclass(frozen=True)
class EnsembleSettings:
    """Without `weights`, they are fitted on validation."""

    members: tuple[Member, ...]
    weights: tuple[float, ...] | None


def parse_ensemble(variant: Mapping[str, Any], where: str) -> EnsembleVariant:
    listed = [{}] if variant["ensemble"] == "all" else variant["ensemble"]
    is_list = isinstance(listed, list | tuple)
    if not (is_list and listed and all(isinstance(item, Mapping) for item in listed)):
        raise UserError(
            f"{where}.ensemble is {listed!r}. Set it to all, or to a list such as "
            "[{encoder: resnet50}, {encoder: resnet18, decoder: attention, seed: 0}]. Each item is "
            f"a mapping with keys from: {', '.join(Member._fields)}."
        )
    patterns = tuple(
        {
            key: cast_value(Member.__annotations__[key], value, f"{where}.ensemble.{key}")
            for key, value in check_keys(pattern, Member._fields, f"{where}.ensemble").items()
        }
        for pattern in listed
    )
    weights = cast_value(Weights, variant.get("weights", "fit"), f"{where}.weights")
    if isinstance(weights, tuple):
        shares_of(weights, len(patterns), f"{where}.weights")
    return EnsembleVariant(patterns, weights)


def shares_of(weights: Sequence[float], members: int, name: str) -> tuple[float, ...]:
    """The weights, scaled to a sum of 1."""
    if len(weights) != members:
        raise UserError(
            f"{name} has {len(weights)} weights for {members} members. Give one for each."
        )
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise UserError(
            f"{name} is {list(weights)}. Give numbers of 0 or more, and at least one above 0."
        )
    return tuple(weight / sum(weights) for weight in weights)


def resolve_ensemble(
    variant: EnsembleVariant, grid: Mapping[str, Sequence[Any]], where: str
) -> EnsembleSettings:
    """`grid` lists the table's values for each of a member's keys."""
    weights: dict[Member, float] = {}
    for place, pattern in enumerate(variant.patterns):
        for key, value in pattern.items():
            if value not in grid[key]:
                raise UserError(
                    f"{where} has the {key} {value}, which is not in the table, whose {key}s are "
                    f"{', '.join(map(str, grid[key]))}. List it there too, or change the ensemble."
                )
        values = ([pattern[key]] if key in pattern else grid[key] for key in Member._fields)
        members = [Member(*cell) for cell in product(*values)]
        for member in members:
            if member in weights:
                raise UserError(f"{where} has {describe(member)} twice. List each model once.")
            listed = (
                variant.weights[place] / len(members) if isinstance(variant.weights, tuple) else 1
            )
            weights[member] = listed
    if len(weights) < 2:
        raise UserError(
            f"{where} has {'one member' if weights else 'no members'}. Add an encoder, a "
            "decoder other than lora, or a seed, or take it out."
        )
    shares = shares_of(list(weights.values()), len(weights), where)
    return EnsembleSettings(tuple(weights), None if variant.weights == "fit" else shares)


def describe(member: Member) -> str:
    return f"{member.encoder} {member.decoder} seed {member.seed}"


def describe_ensemble(
    members: Mapping[Member, Mapping[str, Any]], weights: Sequence[float], fitted: bool
) -> dict[str, Any]:
    """As `CaptionModel.description`, from each member's."""
    used = {member: weight for member, weight in zip(members, weights, strict=True) if weight}
    records = [part for member in used for part in parts_of(members[member]["features"])]
    # An encoder that several members read counts once.
    sizes = list({content_digest(record): record["parameters"] for record in records}.values())
    tuned_to_cider = sum("self_critical" in members[member]["training"] for member in used)
    return {
        "decoder_params": sum(members[member]["decoder_params"] for member in used),
        "features": {
            "weights": "random" if all(r["weights"] == "random" for r in records) else ENSEMBLE,
            "parameters": None if None in sizes else sum(sizes),
            "top5_error": None,
        },
        "model": {
            "decoder": ENSEMBLE,
            "fitted": fitted,
            "members": [{**member._asdict(), "weight": weight} for member, weight in used.items()],
        },
        "training": {"self_critical": {"members": tuned_to_cider}} if tuned_to_cider else {},
    }
