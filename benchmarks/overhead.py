"""What DVC, imports and Java cost: a whole grid of tiny models, then commands with no work."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.generated import write_generated
from benchmarks.project import ScratchProject

DECODERS = ["nic", "attention"]


def grid_project(folder: Path, encoders: int, seeds: int) -> ScratchProject:
    labels = [f"tiny{number}" for number in range(encoders)]
    changes = {
        "encoder": labels[0],
        "compare": labels[1:],
        "decoders": DECODERS,
        "seeds": list(range(seeds)),
        # Each of its own size, or they would share their work.
        "variants": {
            label: {"encoder": "test_resnet", "extract": {"size": 64 + number}}
            for number, label in enumerate(labels)
        },
        "data.dir": "../photos",
        "data.tokenizer": "ptb",  # as for English, with all its metrics
        "extract.weights": "random",
        "model.hidden_size": 16,
        "train.epochs": 1,
        "data.folds": "none",
        "score.further_seeds": False,
    }
    return ScratchProject(folder / "project", changes)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--encoders", type=int, default=27)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if min(options.encoders, options.seeds) < 1:
        parser.error("--encoders and --seeds must be 1 or more.")
    cells = options.encoders * len(DECODERS) * options.seeds
    with tempfile.TemporaryDirectory() as temporary:
        write_generated(Path(temporary, "photos"), images=24, words=30)
        project = grid_project(Path(temporary), options.encoders, options.seeds)
        seconds = project.run("dvc", "repro").seconds
        print(f"dvc repro, {cells} cells: {seconds:.0f} s, or {seconds / cells:.1f} s a cell")
        for command in (("dvc", "repro"), ("captionbench", "--help")):
            idle = median(project.run(*command).seconds for _ in range(3))
            print(f"{' '.join(command)}, with nothing to do: {idle:.2f} s")


if __name__ == "__main__":
    main()
