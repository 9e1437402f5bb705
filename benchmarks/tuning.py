"""Tuning a pretrained captioner, and captioning with it, beside transformers with PEFT.

Each part is timed in turns with the others, and a whole job's time is added up from its parts.
"""

import argparse
import os
import runpy
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import machine, pretrained
from benchmarks.measuring import Measured, Side, interleaved
from benchmarks.speed import peer_side, table_rows
from captionbench.core.errors import exit_on_user_error
from captionbench.core.hardware import pick_device
from captionbench.datasets.table import read_dataset
from captionbench.decoders.registry import PRETRAINED

EPOCHS = 3
TOWER, PEER = "the tower", "transformers with PEFT, for a caption"
FIVE, ONE = "an epoch, five captions", "an epoch, one caption"
HASTY = f"{ONE}, with model.full_gradient=false"
# How often each part is done for one photo.
JOBS = {
    "Five captions a photo": ({TOWER: 1, FIVE: EPOCHS}, {PEER: 5 * EPOCHS}),
    "One caption a photo": ({TOWER: 1, ONE: EPOCHS}, {PEER: EPOCHS}),
    "One caption a photo, in a second run": ({ONE: EPOCHS}, {PEER: EPOCHS}),
    "That second run, with model.full_gradient=false": ({HASTY: EPOCHS}, {PEER: EPOCHS}),
}


def tuning_rows(measured: dict[str, Measured]) -> Iterator[str]:
    def seconds(job: Mapping[str, int]) -> np.ndarray:
        return np.sum([times / np.array(measured[part].rates) for part, times in job.items()], 0)

    peak = median(measured.pop("peak").rates)
    yield f"| Part | Seconds | GFLOP | Of the peak, {peak / 1e9:,.0f} GFLOP/s | Memory, GB |"
    yield f"|---|{'---:|' * 4}"
    for part, found in measured.items():
        rate, flops = median(found.rates), found.flops_per_item
        counted = f"{flops / 1e9:.0f} | {rate * flops / peak:.0%}" if flops else " | "
        yield f"| {part} | {1 / rate:.3f} | {counted} | {(found.memory_bytes or 0) / 1e9:.1f} |"
    yield f"\n| {EPOCHS} epochs | Ours, s a photo | The peer | Ours is × (range) |"
    yield f"|---|{'---:|' * 3}"
    for name, sides in JOBS.items():
        ours, theirs = map(seconds, sides)
        ratios = theirs / ours
        ratio = f"{median(ratios):.1f} ({ratios.min():.1f}–{ratios.max():.1f})"
        yield f"| {name} | {median(ours):.2f} | {median(theirs):.2f} | {ratio} |"


def time_tuning(work: pretrained.Photos, rounds: int) -> None:
    sides: dict[str, Side] = {
        "peak": partial(machine.peak, work.device),
        TOWER: partial(pretrained.our_extraction, work),
        f"{TOWER}, without int8": partial(pretrained.our_extraction, work, "auto"),
        FIVE: partial(pretrained.our_epoch, 5, work),
        ONE: partial(pretrained.our_epoch, 1, work),
        HASTY: partial(pretrained.our_epoch, 1, work, False),
        PEER: partial(pretrained.peers_training, work),
    }
    print(*tuning_rows(interleaved(sides, rounds, warm_up=True, count=True)), sep="\n", flush=True)


def time_captions(work: pretrained.Photos, rounds: int, beam: int, peer: Path | None) -> None:
    sides: dict[str, Side] = {
        "ours": partial(pretrained.our_captions, beam, work),
        "transformers": partial(pretrained.peers_captions, beam, work),
    }
    if peer:
        for side in runpy.run_path(str(peer))["SIDES"]["caption"]:
            sides[side] = partial(peer_side, peer, "caption", side, work)
    measured = interleaved(sides, rounds, warm_up=True, count=False)
    print(*table_rows(f"caption, beam {beam}", "photos", measured), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tuning", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a data folder with five captions a photo")
    add("--export", type=Path, help="time captions with this tuned model, in place of tuning")
    add("--beam", type=int, default=1, help="for those captions (default: 1)")
    add("--peer", type=Path, help="a Python file of further sides for those captions")
    add("--encoder", default=PRETRAINED, help="the model to tune")
    add("--device", default="auto", help="as runtime.device")
    add("--photos", type=int, default=80, help="that the rounds draw on (default: 80)")
    add("--rounds", type=int, default=3, help="turns that each side gets (default: 3)")
    options = parser.parse_args()
    os.environ["TQDM_DISABLE"] = "1"
    dataset, device = read_dataset(options.data), pick_device(options.device)
    train = dataset.captions["train"]
    images = [image for image in dataset.images if image.id in train][: options.photos]
    captions = {image.id: train[image.id] for image in images}
    print(f"{machine.describe(device)}\n")
    with tempfile.TemporaryDirectory() as scratch:
        work = pretrained.Photos(
            options.data, Path(scratch), device, options.encoder, images, captions, options.export
        )
        if options.export:
            time_captions(work, options.rounds, options.beam, options.peer)
        else:
            time_tuning(work, options.rounds)


if __name__ == "__main__":
    with exit_on_user_error():
        main()
