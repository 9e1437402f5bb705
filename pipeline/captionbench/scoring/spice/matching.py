"""The F1 between two scene graphs, with synonyms counted as equal."""

from collections.abc import Mapping, Sequence
from math import fsum, prod
from operator import mul

from captionbench.scoring.spice.synonyms import Synonyms

# (object,), (object, attribute) or (subject, relation, object), as lemmas.
Fact = tuple[str, ...]
# Each fact with the chance, up to 1, that official SPICE finds it. It counts for that much.
Graph = Mapping[Fact, float]
# A fact with each lemma replaced by the senses that it may have.
_Meaning = tuple[frozenset[str], ...]


def f1_score(candidate: Graph, references: Sequence[Graph], synonyms: Synonyms) -> float:
    """F1 from the expected numbers of matched, proposed and reference facts."""
    proposed = _merge([candidate], synonyms)
    distinct = [graph for i, graph in enumerate(references) if graph not in references[:i]]
    expected = _merge(distinct, synonyms)
    pairs = [(one, other) for one in proposed for other in expected if _match(one, other)]
    if not pairs:
        return 0.0
    # Two captions are misread independently, unless they have the same graph.
    both = min if candidate in references else mul
    found: dict[_Meaning, float] = {}
    recalled: dict[_Meaning, float] = {}
    for one, other in pairs:
        shared = both(proposed[one], expected[other])
        found[one] = max(found.get(one, 0), shared)
        recalled[other] = max(recalled.get(other, 0), shared)
    # Synonymy is not transitive, so one tuple can match several. The smaller count keeps F1 <= 1.
    matches = min(fsum(found.values()), fsum(recalled.values()))
    return 2 * matches / (fsum(proposed.values()) + fsum(expected.values()))


def _match(first: _Meaning, second: _Meaning) -> bool:
    return len(first) == len(second) and not any(map(frozenset.isdisjoint, first, second))


def _merge(graphs: Sequence[Graph], synonyms: Synonyms) -> dict[_Meaning, float]:
    """One scene graph, in which synonymous objects are one node and say each thing once."""
    facts = {fact for graph in graphs for fact in graph}
    nodes = _pool_senses({name for fact in facts for name in fact[::2]}, synonyms)
    by_ends: dict[_Meaning, list[Fact]] = {}
    for fact in facts:
        by_ends.setdefault(tuple(nodes[name] for name in fact[::2]), []).append(fact)
    meanings: dict[Fact, _Meaning] = {}
    for ends, group in by_ends.items():
        labels = _pool_senses({word for fact in group for word in fact[1:2]}, synonyms)
        for fact in group:
            meanings[fact] = (ends[0], labels[fact[1]], *ends[1:]) if fact[1:] else ends
    chances: dict[_Meaning, list[float]] = {}
    for graph in graphs:
        best: dict[_Meaning, float] = {}
        for fact, chance in graph.items():
            best[meanings[fact]] = max(best.get(meanings[fact], 0), chance)
        for meaning, chance in best.items():
            chances.setdefault(meaning, []).append(chance)
    return {meaning: _any_of(each) for meaning, each in chances.items()}


def _any_of(chances: list[float]) -> float:
    """The chance that at least one caption yields a fact. Sorting keeps rounding in one order."""
    return 1 - prod(1 - chance for chance in sorted(chances))


def _pool_senses(words: set[str], synonyms: Synonyms) -> dict[str, frozenset[str]]:
    """Give each word the senses of all that a chain of synonyms links it to, in any order."""
    pools: list[frozenset[str]] = []
    for word in words:
        senses = synonyms.senses(word)
        linked = [pool for pool in pools if not pool.isdisjoint(senses)]
        pools = [pool for pool in pools if pool not in linked]
        pools.append(senses.union(*linked))
    return {word: next(pool for pool in pools if synonyms.senses(word) <= pool) for word in words}
