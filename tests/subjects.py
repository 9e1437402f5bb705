"""Tiny photos that a decoder learns in a second, and two encoders that each see half of one."""

import numpy as np
import pandas as pd
from PIL import Image

COLOURS = {"red": (220, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 220), "grey": (99, 99, 99)}
# The top half of a photo shows its colour, and the bottom half only whose photo it is.
HALVES = """
import captionbench as cb
from torch import nn

class Half(nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.rows = rows

    def forward(self, photos):
        return photos[:, :, self.rows].flatten(1)[:, :, None, None]

PLAIN = cb.Preprocessing(size=8, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))

@cb.register_encoder("colour")
def colour():
    return Half(slice(0, 3)), PLAIN

@cb.register_encoder("identity")
def identity():
    return Half(slice(5, 8)), PLAIN
"""
QUICK = {
    "model": {"hidden_size": 32},
    "train": {"epochs": 10, "batch_images": 32, "learning_rate": 0.03},
    "score": {"metrics": ["cider"]},
    "caption": {"beam": 1},
    "plugins": ["halves.py"],
}


def write_subjects(folder, subjects, each=4, split_of=None):
    """A caption names the colour, and three words that all of a subject's captions share."""
    folder.mkdir(exist_ok=True)
    rows = []
    for subject in range(subjects):
        random = np.random.default_rng(subject)
        texture = random.integers(0, 255, (4, 8, 3)).repeat(8, axis=0).repeat(8, axis=1)
        words = " ".join(f"w{n}" for n in random.integers(60, size=3))
        for number in range(each):
            name, colour = f"{subject}_{number}.png", list(COLOURS)[random.integers(4)]
            pixels = np.concatenate([np.broadcast_to(COLOURS[colour], texture.shape), texture])
            noise = random.normal(0, 15, (8, 8, 3)).repeat(8, axis=0).repeat(8, axis=1)
            Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(folder / name)
            row = {"image": name, "caption": f"a {colour} one {words}", "patient_id": f"P{subject}"}
            row["side"] = ["left", "right"][number % 2]
            rows.append(row | ({"split": split_of(subject, number)} if split_of else {}))
    pd.DataFrame(rows).to_csv(folder / "captions.csv", index=False)
