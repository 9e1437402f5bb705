"""The F1 between two sets of tuples, with synonyms counted as equal."""

from collections.abc import Iterable

from captionbench.scoring.spice.synonyms import Synonyms

# (object,), (object, attribute) or (subject, relation, object), as lemmas.
Fact = tuple[str, ...]
# A fact with each lemma replaced by the senses that it may have.
_Meaning = tuple[frozenset[str], ...]


def f1_score(candidate: Iterable[Fact], reference: Iterable[Fact], synonyms: Synonyms) -> float:
    proposed = _merge(candidate, synonyms)
    expected = _merge(reference, synonyms)
    # Synonymy is not transitive, so one tuple can match several. The smaller count keeps F1 <= 1.
    matches = min(_count_matched(proposed, expected), _count_matched(expected, proposed))
    return 2 * matches / (len(proposed) + len(expected)) if matches else 0.0


def _count_matched(meanings: set[_Meaning], others: set[_Meaning]) -> int:
    return sum(any(_match(meaning, other) for other in others) for meaning in meanings)


def _match(first: _Meaning, second: _Meaning) -> bool:
    return len(first) == len(second) and not any(map(frozenset.isdisjoint, first, second))


def _merge(facts: Iterable[Fact], synonyms: Synonyms) -> set[_Meaning]:
    """One scene graph, in which synonymous objects are one node and say each thing once."""
    distinct = set(facts)
    nodes = _pool_senses({name for fact in distinct for name in fact[::2]}, synonyms)
    labels: dict[_Meaning, set[str]] = {}
    for fact in distinct:
        labels.setdefault(tuple(nodes[name] for name in fact[::2]), set()).update(fact[1:2])
    meanings: set[_Meaning] = {(node,) for node in nodes.values()}
    for ends, words in labels.items():
        for label in _pool_senses(words, synonyms).values():
            meanings.add((ends[0], label, *ends[1:]))
    return meanings


def _pool_senses(words: set[str], synonyms: Synonyms) -> dict[str, frozenset[str]]:
    """Give each word the senses of all that a chain of synonyms links it to, in any order."""
    pools: list[frozenset[str]] = []
    for word in words:
        senses = synonyms.senses(word)
        linked = [pool for pool in pools if not pool.isdisjoint(senses)]
        pools = [pool for pool in pools if pool not in linked]
        pools.append(senses.union(*linked))
    return {word: next(pool for pool in pools if synonyms.senses(word) <= pool) for word in words}
