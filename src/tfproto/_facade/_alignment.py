"""Work out which items of two lists correspond, so that one inserted item is one difference.

difflib's matching is quadratic or worse, so it gets only short stretches. Long lists are first cut at the items that
occur once in each, as a patience diff does.
"""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count, zip_longest
from typing import TypeAlias

from tfproto import _pool

Pair: TypeAlias = tuple[int | None, int | None]
"""An index in the first list and one in the second. An item that was removed or inserted has only one."""
_Match: TypeAlias = tuple[int, int]

_MOST_COMPARISONS = 10_000  # For one call of difflib: the product of the two lengths.
_BLOCK = 512  # So many items are compared in one call.
_FAR_APART = 64
_RUN_LENGTHS = (1, 8, 32)  # Where no single item is unique, as in a list of labels, a run of them may be.


def unequal_pairs(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[Pair]:
    """Pair up the items of two lists, and return all but the pairs of equal items."""
    changed = _changed_positions(a, b)
    if len(a) != len(b):
        shorter = min(len(a), len(b))
        start = changed[0] if changed else shorter
        last_to_first = _changed_positions(a[start:][::-1], b[start:][::-1])
        same_end = last_to_first[0] if last_to_first else shorter - start
        by_position: list[Pair] = list(zip(changed, changed, strict=True))
        by_position += zip_longest(range(shorter, len(a)), range(shorter, len(b)))
        return _aligned(a, b, range(start, len(a) - same_end), range(start, len(b) - same_end), by_position)

    # Changes that lie far apart have nothing to do with each other, and what is between them is aligned already.
    pairs: list[Pair] = []
    first = 0
    for last, position in enumerate(changed):
        if last + 1 == len(changed) or changed[last + 1] - position > _FAR_APART:
            cluster, stretch = changed[first : last + 1], range(changed[first], position + 1)
            pairs += _aligned(a, b, stretch, stretch, list(zip(cluster, cluster, strict=True)))
            first = last + 1
    return pairs


def _changed_positions(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[int]:
    changed: list[int] = []
    for start in range(0, min(len(a), len(b)), _BLOCK):
        block_a, block_b = a[start : start + _BLOCK], b[start : start + _BLOCK]
        if block_a != block_b:
            changed += compress(count(start), map(operator.ne, block_a, block_b))
    return changed


def _aligned(
    a: Sequence[Hashable], b: Sequence[Hashable], in_a: range, in_b: range, by_position: list[Pair]
) -> list[Pair]:
    """Return the unequal pairs of a stretch of each list once they are aligned, if those are fewer than by position."""
    if len(by_position) <= 1:
        return by_position
    matches = list(_matches(a, b, in_a, in_b, _RUN_LENGTHS))
    if not matches and len(in_a) == len(in_b):
        return by_position
    pairs: list[Pair] = []
    for gap_a, gap_b in _gaps(matches, in_a, in_b):
        pairs += [(i, j) for i, j in zip_longest(gap_a, gap_b) if i is None or j is None or a[i] != b[j]]
    return pairs if len(pairs) < len(by_position) else by_position


def pairs_by_name(a: Sequence[str], b: Sequence[str]) -> tuple[list[Pair], set[Pair]]:
    """Pair up two lists of unique names. Return all the pairs, and those of them that changed their order.

    Names that only one list has are paired by position between their neighbours, since they may be renamed items.
    """
    index_in_b = {name: index for index, name in enumerate(b)}
    shared = [(index, index_in_b[name]) for index, name in enumerate(a) if name in index_in_b]
    in_order = _longest_in_order(shared)
    moved: set[Pair] = set(shared)
    moved.difference_update(in_order)
    names_in_a = set(a)

    pairs: list[Pair] = []
    previous_i = previous_j = -1
    for i, j in [*in_order, (len(a), len(b))]:
        if i > previous_i + 1 or j > previous_j + 1:
            gap = range(previous_i + 1, i)
            pairs += [(index, index_in_b[a[index]]) for index in gap if a[index] in index_in_b]
            removed = [index for index in gap if a[index] not in index_in_b]
            inserted = [index for index in range(previous_j + 1, j) if b[index] not in names_in_a]
            pairs += zip_longest(removed, inserted)
        pairs.append((i, j))
        previous_i, previous_j = i, j
    return pairs[:-1], moved


def _matches(
    a: Sequence[Hashable], b: Sequence[Hashable], in_a: range, in_b: range, run_lengths: tuple[int, ...]
) -> Iterator[_Match]:
    """Yield pairs of equal items from a stretch of each list, in order."""
    part_a, part_b = a[in_a.start : in_a.stop], b[in_b.start : in_b.stop]
    if part_a == part_b:
        yield from zip(in_a, in_b, strict=True)
    elif set(part_a).isdisjoint(part_b):
        return
    elif len(in_a) * len(in_b) <= _MOST_COMPARISONS:
        matcher = _pool.imported("difflib").SequenceMatcher(None, part_a, part_b, autojunk=False)
        for i, j, size in matcher.get_matching_blocks():
            yield from zip(in_a[i : i + size], in_b[j : j + size], strict=True)
    elif run_lengths:
        starts_a, starts_b = _unique_runs(part_a, run_lengths[0]), _unique_runs(part_b, run_lengths[0])
        anchors = _longest_in_order(
            [(in_a[i], in_b[starts_b[run]]) for run, i in starts_a.items() if run in starts_b]
        )
        previous_i, previous_j = in_a.start - 1, in_b.start - 1
        for i, j in [*anchors, (in_a.stop, in_b.stop)]:
            if i > previous_i + 1 and j > previous_j + 1:
                yield from _matches(a, b, range(previous_i + 1, i), range(previous_j + 1, j), run_lengths[1:])
            if i < in_a.stop:
                yield i, j
            previous_i, previous_j = i, j


def _unique_runs(items: Sequence[Hashable], length: int) -> dict[Hashable, int]:
    """Return where each run of some length starts, for the runs that occur once."""
    runs = items
    if length > 1:
        runs = list(map(hash, zip(*(items[offset:] for offset in range(length)), strict=False)))
        runs = list(
            zip(items, runs, strict=False)
        )  # With its first item, a clash of hashes still matches equals.
    counts = Counter(runs)
    return {run: index for index, run in enumerate(runs) if counts[run] == 1}


def _longest_in_order(matches: list[_Match]) -> list[_Match]:
    """Given matches in the order of the first list, return the most that are in the order of the second too."""
    last_in_b: list[int] = []  # For each length of chain, the lowest index in the second list that ends one.
    last_match: list[int] = []
    predecessors = []
    for number, (_, j) in enumerate(matches):
        length = bisect_left(last_in_b, j)
        predecessors.append(last_match[length - 1] if length else -1)
        last_in_b[length : length + 1] = [j]
        last_match[length : length + 1] = [number]

    chain = []
    number = last_match[-1] if matches else -1
    while number >= 0:
        chain.append(matches[number])
        number = predecessors[number]
    return chain[::-1]


def _gaps(matches: list[_Match], in_a: range, in_b: range) -> Iterator[tuple[range, range]]:
    """Yield the stretches of the two lists that lie between one match and the next."""
    next_i, next_j = in_a.start, in_b.start
    for i, j in [*matches, (in_a.stop, in_b.stop)]:
        if i > next_i or j > next_j:
            yield range(next_i, i), range(next_j, j)
        next_i, next_j = i + 1, j + 1
