"""Which of the optional scoring tools are installed, and what their absence costs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from captionbench.core.installation import in_virtual_environment, setup_command
from captionbench.scoring.java import find_java
from captionbench.scoring.registry import NEED_THE_PARSER, chosen_metrics

SPACY_MODEL, STAND_IN_TOKENIZER = "en_core_web_sm", "regex"


@dataclass(frozen=True)
class Tools:
    java: Path | None
    parser: str | None

    def warning(self, spice: str, metrics: str | Iterable[str] = "auto") -> str | None:
        """One message on all that is missing, or None if every wanted metric can be computed."""
        losses, remedies, wanted = [], [], chosen_metrics(metrics, spice)
        if self.java is None:
            meteor = "METEOR (meteor) is absent and the other" if "meteor" in wanted else "the"
            losses.append(
                f"No working Java was found, so {meteor} metrics use "
                f"the stand-in tokenizer '{STAND_IN_TOKENIZER}' in place of PTB: they may "
                "differ slightly from published scores."
            )
            remedies.append("install Java 8 or newer")
        if NEED_THE_PARSER.intersection(wanted) and self.parser is None:
            losses.append(
                "The spaCy model en_core_web_sm is not installed, so SPICE (spice_spacy) is "
                "absent, and so are made-up objects (made_up)."
            )
            remedies.append("run `python -m spacy download en_core_web_sm`")
        if not losses:
            return None
        fetch = f"run `{setup_command()}`, or else " if in_virtual_environment() else ""
        return f"{' '.join(losses)} With a network connection, {fetch}{' and '.join(remedies)}."


def parser_version() -> str | None:
    """The spaCy model's name and version, or None if it is not installed."""
    from importlib import metadata

    try:
        return f"{SPACY_MODEL} {metadata.version(SPACY_MODEL)}"
    except metadata.PackageNotFoundError:
        return None


def available_tools() -> Tools:
    return Tools(java=find_java(), parser=parser_version())
