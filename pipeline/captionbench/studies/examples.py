"""Tables III and IV of Katiyar and Borgohain: the same photos, captioned by every model."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from captionbench.reporting.markdown import as_text, markdown_table


def examples_markdown(
    photos: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
    captions: Mapping[tuple[str, str], Mapping[str, str]],
) -> str:
    """`photos` maps image ids to paths, which are linked, so that no photo enters the project.

    `captions` is by encoder and decoder, then by image id.
    """
    parts = ["# Examples"]
    for image, path in photos.items():
        columns = {
            "Encoder": [as_text(encoder) for encoder, _ in captions],
            "Decoder": [as_text(decoder) for _, decoder in captions],
            "Caption": [as_text(by_image[image]) for by_image in captions.values()],
        }
        parts += [
            f"## {as_text(image)}",
            f"![]({quote(path)})",
            "\n".join(f"- Reference: {as_text(text)}" for text in references[image]),
            markdown_table(columns, text_columns=3),
        ]
    return "\n\n".join(parts) + "\n"
