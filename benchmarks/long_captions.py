"""How often CIDEr and CIDEr-long prefer a true caption that is too short to an unrelated one.

A reference is some sentences, each of which gives a random part of a machine one of six states.
"""

from random import Random

from captionbench.scoring.cider import CiderD

PARTS = ("pump", "valve", "belt", "motor", "shaft", "filter", "hose", "gauge", "fan", "seal")
STATES = ("clean", "rusty", "loose", "bent", "cracked", "new")
SHARE_WRITTEN = 0.7


def known_answer(
    sentences: int, photos: int
) -> tuple[dict[str, list[str]], dict[str, dict[str, str]]]:
    """References, and two systems: `true` has their first sentences, and `unrelated` new ones."""
    random = Random(0)

    def report() -> list[str]:
        return [
            f"The {random.choice(PARTS)} of this machine looks {random.choice(STATES)}."
            for _ in range(sentences)
        ]

    reports, written = (
        {f"{n}.jpg": report() for n in range(photos)},
        round(SHARE_WRITTEN * sentences),
    )
    return {image: [" ".join(own)] for image, own in reports.items()}, {
        "true": {image: " ".join(own[:written]) for image, own in reports.items()},
        "unrelated": {image: " ".join(report()) for image in reports},
    }


def main() -> None:
    print("| Words | Measure | True | Unrelated | Photos on which the true one wins |")
    print("|---:|---|---:|---:|---:|")
    for sentences in (3, 10, 40):
        references, systems = known_answer(sentences, 200)
        for title in ("CIDEr", "CIDEr-long"):
            cider = CiderD([[text.split()] for (text,) in references.values()], title == "CIDEr")
            true, other = (
                100 * cider.by_image(list(map(str.split, own.values()))) for own in systems.values()
            )
            scores = f"{true.mean():.0f} | {other.mean():.0f} | {(true > other).mean():.0%}"
            print(f"| {7 * sentences} | {title} | {scores} |")


if __name__ == "__main__":
    main()
