"""Signs that captions which can be read are not what their owner takes them for."""

import re
from collections import Counter
from statistics import fmean

from captionbench.datasets.languages import is_in_latin_letters
from captionbench.datasets.problems import shown
from captionbench.datasets.records import Dataset

# The share of captions from which each is told, its pattern, and what to say.
_SIGNS = (
    (0.3, r"\S\s*\|+\s*\S", "hold a |", "If it divides captions, give each a row or a column."),
    (0.05, r"</?[a-z]{1,8}>|&[a-z]{2,6};", "hold tags", "They count as words; remove them."),
    (0.01, "[ÃÂ][\xa0-\xbf]|â€|à[¤¦]|\ufffd", "look garbled", "Export them again as UTF-8."),
    (0.01, r"\?{3}", "hold ???", "If they were other letters, export them again as UTF-8."),
)


def caption_concerns(dataset: Dataset) -> list[str]:
    by_image = [texts for images in dataset.captions.values() for texts in images.values()]
    captions = [text for texts in by_image[:: max(1, len(by_image) // 2000)] for text in texts]
    if not captions:
        return []
    found = []
    for least, pattern, sign, advice in _SIGNS:
        matching = [text for text in captions if re.search(pattern, text)]
        if (share := len(matching) / len(captions)) >= least:
            found.append(
                f"{share:.0%} of the captions {sign}, as in {shown(matching[0])}. {advice}"
            )
    commonest, count = Counter(captions).most_common(1)[0]
    if count > 0.5 * len(captions):
        found.append(f"Most captions are {shown(commonest)}. Check data.caption_columns.")
    elif (share := fmean(len(set(texts)) < len(texts) for texts in by_image)) > 0.5:
        found.append(
            f"{share:.0%} of the images have the same caption twice. Remove repeated rows."
        )
    if 0.1 < (share := fmean(map(is_in_latin_letters, captions))) < 0.9:
        found.append(
            f"{share:.0%} of the captions are in Latin letters and the rest are not. One model "
            "learns, and is scored against, them all. Keep one language in a run."
        )
    return found
