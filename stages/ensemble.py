"""Weigh, caption and score every ensemble, from the models of both sides."""

from functools import partial
from pathlib import Path

from captionbench.captioning.listing import LISTING_FILE, write_listing
from captionbench.captioning.members import Member
from captionbench.core.storage import file_digest, write_json
from captionbench.scoring.results import read_result
from layout import (
    ENSEMBLES,
    FOLDERS,
    feature_inputs,
    features_file,
    read_fingerprint,
    read_runtime,
    result_folder,
    scored_model,
    side_of,
)

MOST_TO_FIT = 6  # The time of fitting grows with their number.


def main() -> None:
    fingerprint = read_fingerprint("ensembles")
    write_json(ENSEMBLES / "names.json", list(fingerprint["rows"]))  # DVC warns of an empty folder
    if not fingerprint["rows"]:
        return
    from captionbench.scoring.scorer import Scorer
    from score import Scoring

    scoring, first = Scoring(fingerprint["scoring"]), fingerprint["encoder"]

    def model_file(member: Member) -> Path:
        tuned = member.decoder in fingerprint["finetuned"]
        return side_of(member.encoder, first) / scored_model(*member, tuned=tuned)

    def val_cider(member: Member) -> float:
        folder = side_of(member.encoder, first) / result_folder(*member)
        return read_result(folder / "result.json").scores["val_cider"]

    def make(
        scorer: Scorer, label: str, members: list[Member], weights: list[float] | None, folder: Path
    ) -> None:
        # Deferred: an ensemble that is already scored needs no torch.
        from captionbench.captioning.evaluation import evaluate_ensemble
        from captionbench.core.hardware import pick_device
        from inputs import scored_model_and_cache

        loaded, device = {}, pick_device(read_runtime().device)
        for member in members:
            cache_file = side_of(member.encoder, first) / features_file(member.encoder)
            loaded[member] = scored_model_and_cache(model_file(member), cache_file, *member, device)
        split, search = scoring.settings.split, scoring.search
        evaluate_ensemble(loaded, weights, scoring.references, split, search, scorer, folder, label)

    with scoring.scorer() as scorer:
        for label, row in fingerprint["rows"].items():
            members, folder = [Member(*member) for member in row["members"]], ENSEMBLES / label
            if row["weights"] is None:
                members = sorted(members, key=lambda member: (-val_cider(member), member))
                members = members[:MOST_TO_FIT]
            models = [[m, feature_inputs(m.encoder), file_digest(model_file(m))] for m in members]
            inputs = [scoring.inputs, fingerprint["code"], models, row["weights"]]
            work = partial(make, scorer, label, members, row["weights"])
            FOLDERS.produce(folder, inputs, work, keep=True)
            # Apart, since the paths change when an encoder moves to the other side.
            used = read_result(folder / "result.json").model["members"]
            files = {model_file(Member(*map(m.get, Member._fields))): m["weight"] for m in used}
            write_listing(folder / LISTING_FILE, files)
