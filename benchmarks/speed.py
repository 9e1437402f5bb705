"""Our stages, plain PyTorch and the matrix-multiply peak, measured in turns in one run.

It needs no network, and without pycocoevalcap or Java it leaves out only the scoring.
"""

import argparse
import os
import runpy
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import torch

from benchmarks import decoding, extraction, machine, plain, scoring
from benchmarks.generated import write_generated
from benchmarks.measuring import Measured, Round, Side, interleaved
from benchmarks.workload import Workload, make_workload
from captionbench.core.errors import exit_on_user_error, warn
from captionbench.core.hardware import pick_device
from captionbench.encoders.openvino_network import can_run_on

HEADER = "| Work | Side | A second | Ours is × (range) | GFLOP/s | Of peak | Memory, GB |"
CPU, DECODING = torch.device("cpu"), "our JPEG decoding alone"
Sides = dict[str, Callable[[Workload], Round]]


@dataclass(frozen=True)
class Work:
    unit: str
    sides: Sides
    warm_up: bool = True
    counted: bool = True  # whether its operations are, for a share of the peak


def all_work(rounds: int = 1, device: torch.device = CPU, graphs: bool = False) -> dict[str, Work]:
    def training(name: str) -> Work:
        sides: Sides = {"ours": partial(decoding.our_epoch, name)}
        if graphs:
            sides["ours, as a CUDA graph"] = partial(decoding.our_epoch, name, graphed=True)
        if name in plain.MODELS:
            sides["plain"] = partial(decoding.plain_epoch, name)
        return Work("captions", sides)

    def search(name: str) -> Work:
        ours, theirs = partial(decoding.our_search, name), partial(decoding.plain_search, name)
        return Work("images", {"ours": ours, "plain": theirs})

    photos: Sides = {"ours": extraction.ours, "plain": extraction.plain}
    runtimes: Sides = {"ours": extraction.ours, "torch.compile": extraction.compiled}
    if can_run_on(device):
        photos["ours, in int8"] = partial(extraction.ours, int8=True)
        photos["ours, without OpenVINO"] = partial(extraction.ours, openvino=False)
        runtimes["OpenVINO"] = extraction.openvino_alone
    files: Sides = {"ours": scoring.ours, "pycocoevalcap": partial(scoring.pycocoevalcap, rounds)}
    return {
        "extract": Work("photos", {**photos, DECODING: extraction.decoding_alone}),
        "runtimes": Work("photos", runtimes, counted=False),
        **{f"train-{name}": training(name) for name in [*plain.MODELS, "transformer"]},
        **{f"beam-{name}": search(name) for name in ("nic", "attention")},
        "score": Work("files", files, warm_up=False, counted=False),
    }


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("work", nargs="*", help=f"any of {', '.join(all_work())}; by default, all")
    add("--data", type=Path, help="a data folder; by default, one like Flickr8k is generated")
    add("--device", default="auto", help="as runtime.device")
    add("--rounds", type=int, default=5, help="turns that each side gets (default: 5)")
    add("--images", type=int, help="training images in a round (default: 384; on a GPU, 6000)")
    add("--encoder", default="resnet50", help="the network to extract with")
    add("--cuda-graphs", action="store_true", help="also train as with runtime.cuda_graphs")
    add("--hidden-size", type=int, default=512)
    add("--peer", type=Path, help="a Python file of further sides; see docs/performance.md")
    options = parser.parse_args(arguments)
    if unknown := set(options.work) - set(all_work()):
        parser.error(f"unknown work: {', '.join(unknown)}. Choose from {', '.join(all_work())}.")
    if options.rounds < 1 or (options.images is not None and options.images < 1):
        parser.error("--rounds and --images must be 1 or more.")
    if options.peer and not options.peer.is_file():
        parser.error(f"--peer {options.peer} is not a file.")
    return options


def peer_side(file: Path, work: str, side: str, workload: object) -> Round:
    return runpy.run_path(str(file))["SIDES"][work][side](workload)


def table_rows(name: str, unit: str, measured: dict[str, Measured]) -> Iterator[str]:
    """A ratio or a share compares neighbouring turns, since a shared machine's speed drifts."""
    peak = measured.pop("peak", None)
    for side, found in measured.items():
        ratios = [a / b for a, b in zip(measured["ours"].rates, found.rates, strict=True)]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
        flops = share = memory = ""
        # PyTorch's counter sees none of OpenVINO's operations, so all get the plain network's.
        counted = measured["plain"] if name == "extract" and side != DECODING else found
        if peak and counted.flops_per_item:
            flops = f"{median(found.rates) * counted.flops_per_item / 1e9:,.0f}"
            shares = [a / b for a, b in zip(found.rates, peak.rates, strict=True)]
            share = f"{median(shares) * counted.flops_per_item:.0%}"
        if peak and found.memory_bytes:  # Scoring's memory is mostly Java's, which is not seen.
            memory = f"{found.memory_bytes / 1e9:.1f}"
            memory += f" + {found.gpu_bytes / 1e9:.1f} GPU" if found.gpu_bytes else ""
        rate = median(found.rates)
        amount = f"{rate:,.0f} {unit}" if rate >= 100 else f"{rate:.3g} {unit}"
        cells = [name, side, amount, "" if side == "ours" else ratio, flops, share, memory]
        yield f"| {' | '.join(cells)} |"
    if peak:
        yield f"| {name} | matrix-multiply peak | | | {median(peak.rates) / 1e9:,.0f} | | |"


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    os.environ["TQDM_DISABLE"] = "1"
    device = pick_device(options.device)
    images = options.images or (384 if device.type == "cpu" else 6000)
    peers = runpy.run_path(str(options.peer))["SIDES"] if options.peer else {}
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        root = options.data or scratch / "data"
        if options.data:
            from captionbench.datasets.table import read_dataset  # with more packages

            dataset = read_dataset(root)
        else:
            dataset = write_generated(root, min(8000, 21 * images))
        workload = make_workload(
            dataset, root, scratch, device, options.encoder, options.hidden_size, images
        )
        print(f"{machine.describe(device)}; {len(workload.vocabulary):,} words\n")
        print(f"{HEADER}\n|---|---|{'---:|' * 5}", flush=True)
        for name, work in all_work(options.rounds, device, options.cuda_graphs).items():
            if options.work and name not in options.work:
                continue
            if name == "score" and not scoring.is_possible():
                warn("Scoring is left out: it needs pycocoevalcap and Java.")
                continue
            sides: dict[str, Side] = {"peak": partial(machine.peak, device)} if work.counted else {}
            sides |= {side: partial(prepare, workload) for side, prepare in work.sides.items()}
            for side in peers.get(name, ()):
                sides[side] = partial(peer_side, options.peer, name, side, workload)
            measured = interleaved(sides, options.rounds, work.warm_up, work.counted)
            print(*table_rows(name, work.unit, measured), sep="\n", flush=True)


if __name__ == "__main__":
    with exit_on_user_error():
        main()
