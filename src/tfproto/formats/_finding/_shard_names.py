"""What the names of files and folders say about sets of shards."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice

_COUNTED = re.compile(r"(?P<stem>.*[-_.]|)(?P<number>[0-9]+)(?P<of>-of-(?P<count>[0-9]+))(?P<rest>.*)")
_HADOOP_PART = re.compile(r"(?P<stem>part-(?:[mr]-)?)(?P<number>[0-9]+)(?P<of>)(?P<rest>.*)")
_UNCOUNTED = re.compile(r"(?P<stem>.+)[-_.]0[0-9]{4}(?:\.[A-Za-z.]+)?")  # Such as train-00007.tfrecord
_NUMBER = re.compile(r"[0-9]+")
_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<train>train|training)|(?P<validation>val|valid|validation|eval|dev)|(?P<test>test|testing))"
    r"(?![a-z])",
    re.IGNORECASE,
)
_OURS = re.compile(r"(.+)-[0-9]{5,}-of-[0-9]{5,}", re.DOTALL)
_HASH = re.compile(r"^-[0-9a-f]{8,}(?=\.|$)")
_CODEC = r"\.(?:gz|gzip|zz|zlib|deflate|snappy|bz2)"
# The word has to end the name: data.tfrecord.idx and make_tfrecords.py are other things.
_RECORD_NAME = re.compile(
    rf"(?:\.(?:tfrecords?|tfrec|tfr|record)|_tfrecords?(?=-))(?:[-_.]\d+(?:-of-\d+)?)?(?:{_CODEC})?$",
    re.IGNORECASE,
)
_OTHER_EXTENSION = re.compile(rf"(?!{_CODEC})\.[a-z][a-z0-9]*(?:{_CODEC})?$", re.IGNORECASE)
_MOST_NAMED = 5


def numbered(name: str, count: int) -> list[str]:
    """Return the names that we give to the shards of a dataset."""
    return [f"{name}-{number:05d}-of-{count:05d}" for number in range(count)]


def set_of(shard: str) -> str:
    """Return the dataset's name that `numbered` made a shard's from, or nothing for another name."""
    return match[1] if (match := _OURS.fullmatch(shard)) else ""


def is_partition(name: str) -> bool:
    """Tell whether a folder is one of those, such as `year=2020`, among which Spark deals one dataset."""
    return "=" in name[1:]


def has_record_name(name: str) -> bool:
    return bool(_RECORD_NAME.search(name))


def has_other_extension(name: str) -> bool:
    """Tell whether a name says that its file is something other than records."""
    return bool(_OTHER_EXTENSION.search(name)) and not has_record_name(name)


def is_shard_name(name: str) -> bool:
    return has_record_name(name) or bool(pattern_of(name) and not has_other_extension(name))


def pattern_of(name: str) -> str | None:
    """Return the pattern that a shard has in common with the rest of its set, or None for another name."""
    match = _COUNTED.fullmatch(name) or _HADOOP_PART.fullmatch(name)
    if match is None:
        return None
    number = "?????" if len(match["number"]) == 5 else "*"
    return match["stem"] + number + match["of"] + _HASH.sub("-*", match["rest"])


def several_datasets(first_files: Sequence[str]) -> list[str]:
    """Return a pattern for each dataset in a folder if the names show that it has several, and otherwise nothing.

    Args:
        first_files: The first name in each set of shards, and each name that is in no set.
    """
    if any(map(_COUNTED.fullmatch, first_files)):
        # Such a set is whole by its own count, so anything beside it is another dataset. The exception is
        # sets whose names differ only in a number, such as day1 and day2, which are instalments of one.
        datasets = [_without_count(name) for name in first_files]
        are_instalments = len(set(datasets)) == len(datasets) and _differ_only_in_numbers(datasets)
        return [] if are_instalments else [pattern_of(name) or name for name in first_files]

    splits = {match.lastgroup for match in map(_SPLIT.search, first_files) if match}
    shards = [match for match in map(_UNCOUNTED.fullmatch, first_files) if match]
    stems = [shard["stem"] for shard in shards if not _HADOOP_PART.fullmatch(shard.string)]
    if len(splits) > 1 or not _differ_only_in_numbers(stems):
        return list(dict.fromkeys(_NUMBER.sub("*", name) for name in first_files))
    return []


def _without_count(name: str) -> str:
    """Return a name without its `-0000i-of-0000N`, if it has that."""
    match = _COUNTED.fullmatch(name)
    return match["stem"][:-1] + _HASH.sub("", match["rest"]) if match else name


def _differ_only_in_numbers(names: Sequence[str]) -> bool:
    return len({_NUMBER.sub("0", name) for name in names}) <= 1


def missing(names: Sequence[str]) -> Iterator[str]:
    """Yield the names that a `-0000i-of-0000N` set lacks, given the names that it has."""
    matches = list(filter(None, map(_COUNTED.fullmatch, names)))
    if matches:
        stem, digits, of, rest = matches[0].group("stem", "number", "of", "rest")
        expected, present = _numbers(matches)
        for number in expected:
            if number not in present:
                yield f"{stem}{number:0{len(digits)}d}{of}{rest}"


def gap(names: Sequence[str]) -> str:
    """Say which shards are missing from a set that lacks some, given the names that it has."""
    expected, present = _numbers(list(filter(None, map(_COUNTED.fullmatch, names))))
    count = expected.stop - expected.start
    absent = count - sum(number in expected for number in present)
    listed = ", ".join(islice(missing(names), _MOST_NAMED)) + (", ..." if absent > _MOST_NAMED else "")
    return f"{absent:,} of {count:,} shards {'is' if absent == 1 else 'are'} missing: {listed}"


def _numbers(matches: Sequence[re.Match[str]]) -> tuple[range, set[int]]:
    """Return the numbers that a set should have, and those that it has."""
    count, present = int(matches[0]["count"]), {int(match["number"]) for match in matches}
    # Some tools count from 1, as Hugging Face's do for every model's safetensors files.
    counts_from_one = 0 not in present and (count in present or matches[0]["rest"] == ".safetensors")
    first = 1 if counts_from_one else 0
    return range(first, first + count), present
