"""SPICE (Anderson et al., ECCV 2016) on spaCy's English model. See docs/spice.md."""

from captionbench.scoring.spice.model import parser_version
from captionbench.scoring.spice.scorer import SpacySpice

__all__ = ["SpacySpice", "parser_version"]
