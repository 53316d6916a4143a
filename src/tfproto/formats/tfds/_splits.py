"""Which records a split, or a slice such as train[:75%], means."""

from __future__ import annotations

import re
from itertools import accumulate
from typing import NamedTuple

from tfproto.errors import Remedy, UsageError
from tfproto.formats.tfds._info import Info, Shard

_ONE_SHARD = re.compile(r"(?P<number>-?\d+)shard")
_BOUND = re.compile(r"(?:(?P<number>-?[\d_.]+)(?P<unit>%|shard)?)?")
_TERM = re.compile(r"(?P<split>[\w-]+)(?:\[(?P<slice>.+)\])?")


class Span(NamedTuple):
    """Some consecutive records of one shard."""

    shard: Shard
    start: int
    stop: int


def spans_of(info: Info, split: str | None) -> list[Span]:
    """Return the records that a caller's split means, in order. An only split need not be named."""
    try:
        if split is None and len(info.splits) > 1:
            raise ValueError("it has several splits")
        terms = ["all"] if split is None else split.split("+")
        spans = [span for term in terms for span in _spans_of_term(info, term.strip())]
        if not spans and any("[" in term for term in terms):
            raise ValueError(f"{split!r} selects no example")
    except ValueError as error:
        remedy = Remedy("split", purpose=f"with one of {', '.join(info.splits)} or all, or a slice of one")
        raise UsageError(str(error), path=info._path, remedies=[remedy]) from None
    return spans


def cut(spans: list[Span], positions: range) -> list[Span]:
    """Return the parts of some spans that hold a range of consecutive positions. None of them is empty."""
    result = []
    first = 0  # The position of the span's first record.
    for span in spans:
        start = span.start + max(positions.start - first, 0)
        stop = min(span.start + positions.stop - first, span.stop)
        if start < stop:
            result.append(Span(span.shard, start, stop))
        first += span.stop - span.start
    return result


def _spans_of_term(info: Info, term: str) -> list[Span]:
    if term == "all":
        shards = [shard for shards in info._shards.values() for shard in shards]
        return [Span(shard, 0, shard.length) for shard in shards if shard.length]
    match = _TERM.fullmatch(term)
    if not match or match["split"] not in info.splits:
        raise _not_a_slice(term)
    shards = info._shards[match["split"]]
    positions = range(info.splits[match["split"]])
    if match["slice"]:
        positions = positions[_slice_of(term, match["slice"], [shard.length for shard in shards])]
    return cut([Span(shard, 0, shard.length) for shard in shards], positions)


def _slice_of(term: str, text: str, shard_lengths: list[int]) -> slice:
    """Return the examples that the text between a term's brackets means."""
    if match := _ONE_SHARD.fullmatch(text):
        return _shard_slice(int(match["number"]), int(match["number"]) + 1, shard_lengths)
    low_text, colon, high_text = text.partition(":")
    low, high = _BOUND.fullmatch(low_text), _BOUND.fullmatch(high_text)
    if not (colon and low and high) or text == ":":
        raise _not_a_slice(term)

    unit = low["unit"] or high["unit"]  # A unit on either bound applies to both.
    total = sum(shard_lengths)
    if unit == "shard":
        return _shard_slice(int(low["number"] or 0), int(high["number"] or 0), shard_lengths)
    if unit == "%":
        percentages = float(low["number"] or 0), float(high["number"] or 100)
        is_beyond = max(map(abs, percentages)) > 100
        start, stop = (round(percentage * total / 100) for percentage in percentages)
    else:
        start, stop = int(low["number"] or 0), int(high["number"] or total)
        is_beyond = max(abs(start), abs(stop)) > total
    if is_beyond:
        raise ValueError(f"{term!r} reaches beyond the split's {total:,} examples")
    return slice(start, stop)


def _shard_slice(first: int, last: int, shard_lengths: list[int]) -> slice:
    """As in TFDS, bounds beyond the shards are clamped, and an upper bound of 0 means the end."""
    starts = list(accumulate(shard_lengths, initial=0))
    first, last, _ = slice(first, last or None).indices(len(shard_lengths))
    return slice(starts[first], starts[last])


def _not_a_slice(term: str) -> ValueError:
    return ValueError(f"{term!r} is none of its splits, nor a slice such as train[:75%] or train[2shard]")
