"""Where official SPICE attaches a prepositional phrase that follows a noun.

It picks one place: that noun, or else the clause's verb, or without a verb the subject.
"""

# These tell of a movement or a time, so they seldom describe a noun.
_ADVERBIAL = frozenset(
    {"down", "up", "into", "onto", "through", "across", "along", "during", "to", "by", "beside"}
    | {"out", "out of", "off", "past", "toward", "towards", "under", "against"}
)
_ADJECTIVAL = frozenset({"in", "near", "for"})


def attachment(preposition: str, link: str, has_verb: bool) -> tuple[float, float]:
    """The chances of the nearest noun and of the other place.

    `link` is what introduced that noun: a preposition, "subject", "object" or "list".
    """
    if link == "subject":
        return 0.9, 0
    if link == "list":
        return 0.8, 0
    if preposition in _ADVERBIAL:
        return 0.1, 0.6
    if not has_verb:
        if preposition in {"in front of", "on top of"}:
            return 0.4, 0.5
        if link in {"of", "with"} or preposition == "with":
            return 0.5, 0.45
        return 0.65, 0.25
    if link in {"object", "of"}:
        if preposition in _ADJECTIVAL:
            return 0.7, 0.2
        return (0.4, 0.45) if preposition in {"on", "at"} else (0.2, 0.6)
    return (0.85, 0.1) if preposition in _ADJECTIVAL else (0.75, 0.15)
