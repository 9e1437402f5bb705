"""Which encoders of the grid have a language model for `lora` to tune. It needs no torch."""

import json
from dataclasses import replace
from pathlib import Path

from captionbench.core.errors import UserError, some_of
from captionbench.core.hub import cause_of, has_language_model, require_transformers
from captionbench.encoders.registry import HUB_PREFIX
from captionbench.encoders.weight_files import find_weights
from captionbench.experiment.params import Params
from captionbench.experiment.variants import EncoderVariant, Network
from captionbench.experiment.workbench import Workbench

EXAMPLES = (
    "hf:HuggingFaceTB/SmolVLM-256M-Instruct",
    "hf:HuggingFaceTB/SmolVLM-500M-Instruct",
    "hf:Qwen/Qwen2-VL-2B-Instruct",
)


def with_pairs(params: Params, bench: Workbench) -> Params:
    """An encoder that is left with no decoder becomes idle."""
    if not (tuned := [label for label, row in params.decoders.items() if row.is_lora]):
        return params
    require_transformers(f"The decoder {tuned[0]}")
    having = [label for label, row in params.encoders.items() if can_be_tuned(row, bench)]
    if not having:
        raise UserError(
            f"decoders names '{tuned[0]}', which tunes a language model that reads its encoder's "
            f"image tokens, but there is none in {some_of(list(params.encoders))}. Set encoder to "
            f"a model that has one, such as {', '.join(EXAMPLES)}, or take {tuned[0]} out of "
            "decoders. docs/tuning.md lists the families."
        )
    if len(tuned) < len(params.decoders):
        return replace(params, language_models=tuple(having))
    return replace(
        params,
        language_models=tuple(having),
        encoders={label: params.encoders[label] for label in having},
        idle_encoders=tuple(label for label in params.encoders if label not in having),
    )


def can_be_tuned(encoder: EncoderVariant, bench: Workbench) -> bool:
    if not isinstance(encoder, Network) or not encoder.name.startswith(HUB_PREFIX):
        return False
    from huggingface_hub import hf_hub_download

    name, given = encoder.name, encoder.extract
    folder = given.weights_on_disk and find_weights(bench.layout.resolve(given.weights), name)
    try:
        file = folder and folder / "config.json"
        file = file or Path(
            hf_hub_download(
                name.removeprefix(HUB_PREFIX), "config.json", revision=bench.revision(name)
            )
        )
        return has_language_model(json.loads(file.read_bytes()))
    except Exception as error:  # of any HTTP client, or of a damaged file
        raise UserError(
            f"The config.json of {name} cannot be read ({cause_of(error)}). Check the name and the "
            "network, or set extract.weights to a folder with a copy of the model."
        ) from error
