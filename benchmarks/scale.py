"""Each stage of `dvc repro` at ten times Flickr8k's size, beside the same at a tenth of that.

Training streams at both sizes. A third, tiny run gives each stage's start-up, which is taken off.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.generated import write_generated
from benchmarks.project import Cost, ScratchProject

STAGES = ("prepare", "extract", "train", "score", "report")
TINY = 40
LOOK_UP = """
import sys, pathlib, captionbench.encoders.registry as registry
registry.is_encoder(sys.argv[1], pathlib.Path("data/work"))
"""


def _stages(options: argparse.Namespace) -> tuple[str, ...]:
    return STAGES[: STAGES.index(options.until) + 1]


def stage_costs(images: int, options: argparse.Namespace) -> dict[str, Cost]:
    changes = {
        "encoder": options.encoder,
        "compare": [],
        "decoders": ["attention"],
        "data.dir": "../photos",
        "data.tokenizer": "ptb",  # as for English, with all its metrics
        "data.min_word_count": 1,
        "data.max_caption_words": 24,
        "extract.weights": "random",
        "model.hidden_size": options.hidden_size,
        "train.epochs": 1,
        "train.batch_images": 32,
        "runtime.memory_gb": 0,
    }
    with tempfile.TemporaryDirectory() as temporary:
        write_generated(Path(temporary, "photos"), images, options.words)
        project = ScratchProject(Path(temporary, "project"), changes)
        # Or else the first stage would include a new project's one-off look at timm's names.
        project.run("python", "-c", LOOK_UP, options.encoder)
        return {
            stage: project.run("dvc", "repro", stage, watch_memory=True)
            for stage in _stages(options)
        }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--images", type=int, default=80_000)
    parser.add_argument("--words", type=int, default=10_000)
    parser.add_argument("--encoder", default="shufflenet_v2_x0_5", help="quick, with wide features")
    parser.add_argument("--hidden-size", type=int, default=64)
    parser.add_argument("--until", choices=STAGES, default="report", help="the last stage to run")
    options = parser.parse_args()
    if options.images < 20 * TINY:
        parser.error(f"--images must be {20 * TINY} or more.")
    sizes = (options.images // 10, options.images)
    start_up = stage_costs(TINY, options)
    runs = [stage_costs(images, options) for images in sizes]

    each_size = "".join(f" {images:,} images, s | ms an image | GB |" for images in sizes)
    print(f"| Stage | Start-up, s |{each_size} Ratio |\n|---|{'---:|' * 8}")
    for stage in _stages(options):
        cells, per_image = [stage, f"{start_up[stage].seconds:.0f}"], []
        for images, run in zip(sizes, runs, strict=True):
            seconds, memory = run[stage]
            per_image.append(1000 * (seconds - start_up[stage].seconds) / (images - TINY))
            cells += [f"{seconds:.0f}", f"{per_image[-1]:.2f}", f"{memory / 1e9:.1f}"]
        ratio = f"{per_image[1] / per_image[0]:.2f}" if min(per_image) > 0 else ""
        print(f"| {' | '.join(cells)} | {ratio} |")


if __name__ == "__main__":
    main()
