"""Every command and its Python twin, to its first line and to its end, on generated data."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from threading import Thread

from benchmarks.generated import write_generated
from benchmarks.project import resident_bytes

QUICK: dict[str, dict[str, object]] = {
    "extract": {"weights": "random"},
    "train": {"epochs": 1},
    "data": {"folds": "none"},
    "score": {"further_seeds": False},
}
AS_OPTIONS = " ".join(f"-S {a}.{b}={v}" for a, own in QUICK.items() for b, v in own.items())
ROW = "--encoder resnet18 --decoder attention"
# Each command, and the same work in Python. Later ones use what earlier ones have made.
COMMANDS = {
    "--help": "",
    "doctor": "",
    "encoders": "",
    "init project": "",
    "check photos": "",
    f"plan project -S data.dir=../photos {AS_OPTIONS}": "",
    f"run photos {ROW} {AS_OPTIONS} --out run": (
        f"cb.run('photos', 'resnet18', 'attention', out='twin', **{QUICK})"
    ),
    "rank photos --encoder resnet18 -S extract.weights=random --out ranked": (
        "cb.rank('photos', 'resnet18', out='twin-ranked', extract={'weights': 'random'})"
    ),
    "export exported --model run": "cb.export('twin-exported', 'run')",
    "caption photos/images --model exported": "cb.load('exported').caption('photos/images')",
    "score references.json a.json": "cb.score('references.json', 'a.json')",
    "compare references.json a.json b.json": (
        "cb.compare('references.json', {'a': 'a.json', 'b': 'b.json'})"
    ),
    "clean run": "",
}


def write_results(folder: Path, references: list[list[str]]) -> None:
    """In COCO's forms. Each of two systems mixes a photo's own words with another's."""
    chance = random.Random(0)
    notes = [{"image_id": n, "caption": text} for n, own in enumerate(references) for text in own]
    images = [{"id": number} for number in range(len(references))]
    files: dict[str, object] = {"references": {"images": images, "annotations": notes}}
    for system, share in (("a", 0.5), ("b", 0.4)):
        files[system] = results = list[object]()
        for number, own in enumerate(references):
            right, wrong = chance.choice(own).split(), chance.choice(references)[0].split()
            words = right[: round(share * len(right))] + wrong[round(share * len(wrong)) :]
            results.append({"image_id": number, "caption": " ".join(words)})
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content), encoding="utf-8")


def timed(command: list[str], folder: Path) -> str:
    """The cells for the seconds to its first output and to its end, and its memory."""
    start, heard, peak = time.perf_counter(), list[tuple[float, bytes]](), 0
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, env=variables, **pipes) as process:  # type: ignore[call-overload]
        chunks = iter(process.stdout.read1, b"")
        listener = Thread(target=heard.extend, args=[((time.perf_counter(), c) for c in chunks)])
        listener.start()
        while listener.is_alive():
            peak = max(peak, resident_bytes(folder))
            listener.join(0.2)
    end = time.perf_counter()
    if process.returncode:
        sys.exit(f"{b''.join(c for _, c in heard).decode()[-3000:]}\nerror: {command} failed.")
    first = heard[0][0] if heard else end
    return f"{first - start:.1f} | {end - start:.1f} | {peak / 1e9:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("only", nargs="*", help="the commands to time; by default, all")
    parser.add_argument("--photos", type=int, default=200)
    parser.add_argument("--scored", type=int, default=1000, help="photos for score and compare")
    parser.add_argument("--sentences", type=int, default=1, help="in each caption that is scored")
    parser.add_argument("--references", type=Path, help="a data folder, to score real words")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        dataset = write_generated(folder / "photos", options.photos)
        if options.references:
            from captionbench.datasets.table import read_dataset

            dataset = read_dataset(options.references)
        pool, chance = list(dataset.captions["train"].values()), random.Random(1)
        photos = (chance.choices(pool, k=options.sentences) for _ in range(options.scored))
        write_results(folder, [[*map(" ".join, zip(*own, strict=False))] for own in photos])
        print("| Command | First line, s | End, s | GB | In Python: first line | End | GB |")
        print(f"|---|{'---:|' * 6}")
        for command, twin in COMMANDS.items():
            if (name := command.split()[0]) in options.only or not options.only:
                cells = timed(["captionbench", *command.split()], folder)
                program = [sys.executable, "-c", f"import captionbench as cb; {twin}"]
                print(f"| `{name}` | {cells} | {timed(program, folder) if twin else '| |'} |")


if __name__ == "__main__":
    main()
