"""Made-up objects: things that a caption names and none of its references does."""

from itertools import chain

from captionbench.scoring.metrics import Captions, Metric
from captionbench.scoring.spice.scorer import SpacySpice

# SPICE takes these for objects, though they only place, count or frame a thing.
NO_THINGS = {
    *("front", "back", "top", "bottom", "side", "middle", "edge", "left", "right", "corner", "air"),
    *("background", "foreground", "distance", "area", "view", "scene", "setting", "day", "night"),
    *("group", "bunch", "couple", "pair", "lot", "number", "set", "piece", "one", "other", "each"),
    *("image", "photo", "photograph", "picture", "camera", "close", "something", "object"),
    *("trick", "game", "time", "way"),
}
# Its synonyms know no wider terms, and captions differ most in how they name people.
_CHILDREN = {"child", "kid", "boy", "girl", "baby", "toddler"}
_ANYONE = {"person", "people", "someone", "crowd", "player", "rider", "group", "couple", "family"}
_PEOPLE = {*_ANYONE, *_CHILDREN, "man", "woman", "guy", "lady", "adult", "teenager"}
ALSO_NAMED_BY = {
    **dict.fromkeys(("person", "people", "someone", "individual"), _PEOPLE),
    **dict.fromkeys(("child", "kid"), _CHILDREN),
}


class MadeUp(Metric):
    """The share of captions with such a thing. `parser` is shared with SPICE, if that is scored."""

    title, lower_is_better = "Made-up", True

    def __init__(self, parser: SpacySpice | None = None) -> None:
        self._parser = parser or SpacySpice()

    def statistics(self, captions: Captions) -> list[bool]:
        return list(map(bool, self.findings(captions)))

    def findings(self, captions: Captions) -> list[list[str]]:
        self._parser.parse(captions.tokenized_candidates)
        pairs = zip(captions.tokenized_candidates, captions.tokenized_references, strict=True)
        return [self._unnamed(caption, " ".join(references)) for caption, references in pairs]

    def _unnamed(self, caption: str, references: str) -> list[str]:
        """Any word of the references counts, as a parse would lose some things that they name."""
        senses = self._parser.synonyms.senses
        named = frozenset(chain(*map(senses, references.replace("-", " ").split())))
        return [
            thing
            for thing in self._parser.objects(caption)
            if thing not in NO_THINGS
            and all(
                named.isdisjoint(senses(word))
                for word in (thing, *thing.replace("-", " ").split(), *ALSO_NAMED_BY.get(thing, ()))
            )
        ]
