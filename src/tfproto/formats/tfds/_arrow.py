"""A split as an Arrow table, with a row for each example, or for each step of episodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, Error, UsageError, located
from tfproto.formats._arrays._dtypes import BY_NAME
from tfproto.formats._rows._pyarrow import pyarrow
from tfproto.formats.tfds import _features, _layout, _splits
from tfproto.formats.tfds._batches import in_batches
from tfproto.formats.tfds._features import Feature, is_dataset, leaves, outermost
from tfproto.formats.tfds._info import Info
from tfproto.formats.tfds._parsing import Parser
from tfproto.formats.tfds._rows import MAX_PIXELS, Rows
from tfproto.formats.tfds._shards import ShardReader


def read_arrow(
    folder: AnyPath, split: str, *, features: Iterable[str] | None = None, text: bool = False
) -> pyarrow.RecordBatchReader:
    """Read a split as a table, with a column for each feature that is named by its path. It needs the extra `arrow`.

    Episodes have a row for each step, with `episode_index` and `step_index`, and the episode's own features
    repeat in each. If no feature of the steps is chosen, they have one row each. Shapes become nested lists.
    Images and audio files stay encoded.

    Args:
        folder: As for `info`.
        split: As for `open`.
        features: As for `open`.
        text: Give Text features as strings, which must be UTF-8. By default they are binary.

    Raises:
        UsageError: There is no such split, slice or feature.
        UnsupportedError: As for `open`.

    Example:
        >>> from tfproto.formats import tfds
        >>> table = tfds.read_arrow("tests/fixtures/tfds/episodes", "train", features=["steps/action"]).read_all()
        >>> table.slice(1, 1).to_pylist()
        [{'episode_index': 0, 'step_index': 1, 'steps/action': [5.0, 1.0]}]
    """
    table = Table(Info(Location(folder).absolute()), split, features, text=text)
    return pyarrow.RecordBatchReader.from_batches(table.schema, table.batches())


class Table:
    """Makes the batches of a table.

    Attributes:
        empty_episodes: How many episodes so far had no steps, and so no rows.
    """

    def __init__(
        self,
        info: Info,
        split: str | None,
        paths: Iterable[str] | None,
        *,
        text: bool,
        max_size: int = MAX_SIZE,
    ) -> None:
        self._name = f"{info.name}:{info.version} {split or 'all'}"
        self._records = ShardReader(info, _splits.spans_of(info, split), max_size)
        self._text = text
        self.empty_episodes = 0

        every_feature = info._parse_features()
        with located(info._path):
            features = _features.select(every_feature, paths)
        self._parser = Parser(features)
        self._leaves = {leaf.key: leaf for leaf in leaves(features)}
        steps = _steps_in(every_feature)
        step_keys = {leaf.key for leaf in leaves(steps)} if steps else set()
        self._step_leaves = {key: leaf for key, leaf in self._leaves.items() if key in step_keys}

        self._index_names = []
        if steps:
            self._index_names.append(self._unused_name("episode_index"))
        if self._step_leaves:
            self._index_names.append(self._unused_name("step_index"))
        fields = [(name, pyarrow.int64()) for name in self._index_names]
        fields += [(key, self._type_of(leaf)) for key, leaf in self._leaves.items()]
        self.schema = pyarrow.schema(fields)

    def _unused_name(self, name: str) -> str:
        while name in self._leaves:
            name = "_" + name
        return name

    def _type_of(self, leaf: Feature) -> Any:
        sizes = leaf.lengths[1:] if leaf.key in self._step_leaves else leaf.lengths
        if leaf.encoding == "file":
            result = pyarrow.binary()
        else:
            sizes += leaf.shape
            result = pyarrow.string() if self._text and leaf.kind == "Text" else _value_type(leaf.dtype)
        for size in reversed(sizes):
            # Not every pyarrow can read a list of a fixed size back from Parquet if it is null or empty.
            is_fixed = size and not leaf.optional
            result = pyarrow.list_(result, size) if is_fixed else pyarrow.list_(result)
        return result

    def batches(self) -> Iterator[Any]:
        for records, positions in in_batches(self._records):
            try:
                yield from self._batches_of(records, positions)
            except Error:
                self._raise_for_example(records, positions)
                raise

    def _raise_for_example(self, records: list[bytes], positions: range) -> None:
        """Convert records one by one, to tell which is at fault."""
        for record, position in zip(records, positions, strict=True):
            try:
                for _ in self._batches_of([record], range(position, position + 1)):
                    pass
            except Error as error:
                error.path, error.index = self._name, position
                raise error from None

    def _batches_of(self, records: list[bytes], positions: range) -> Iterator[Any]:
        rows = Rows(self._parser.parse(records), range(len(records)), 0, False, MAX_PIXELS)
        own_leaves = {key: leaf for key, leaf in self._leaves.items() if key not in self._step_leaves}
        for examples in rows.groups(own_leaves):
            columns = self._columns(own_leaves, examples)
            if self._index_names:
                numbers = [positions[number] for number in examples.positions]
                columns[self._index_names[0]] = pyarrow.array(numbers, pyarrow.int64())
            if self._step_leaves:
                yield from self._batches_of_steps(examples, columns)
            else:
                yield self._batch(columns)

    def _batches_of_steps(self, episodes: Rows, episode_columns: dict[str, Any]) -> Iterator[Any]:
        """Yield a row for each step, in which the columns of its episode are repeated."""
        stored = {key: episodes.stored(leaf) for key, leaf in self._step_leaves.items()}
        lengths = [len(row) for row in next(iter(stored.values()))]
        self.empty_episodes += lengths.count(0)
        episode_of_step = np.repeat(np.arange(len(lengths)), lengths)
        step_indices = np.concatenate([np.arange(length) for length in lengths])

        by_key = {key: _layout.concatenate(rows) for key, rows in stored.items()}
        steps = Rows(by_key, range(sum(lengths)), 1, False, MAX_PIXELS)
        repeated_size = sum(column.nbytes for column in episode_columns.values()) // len(episodes)
        for group in steps.groups(self._step_leaves, repeated_size):
            chosen = slice(group.positions[0], group.positions[-1] + 1)
            columns = self._columns(self._step_leaves, group)
            columns[self._index_names[1]] = pyarrow.array(step_indices[chosen], pyarrow.int64())
            for name, column in episode_columns.items():
                columns[name] = column.take(episode_of_step[chosen])
            yield self._batch(columns)

    def _columns(self, features: dict[str, Feature], rows: Rows) -> dict[str, Any]:
        columns = {}
        for key, leaf in features.items():
            values = rows.values(leaf)
            with located(subject=f"feature {key!r}"):
                columns[key] = _arrow_array(values, self.schema.field(key).type)
        return columns

    def _batch(self, columns: dict[str, Any]) -> Any:
        arrays = [columns[name] for name in self.schema.names]
        return pyarrow.RecordBatch.from_arrays(arrays, schema=self.schema)


def _steps_in(features: Any) -> Feature | None:
    """Return the Dataset whose items are the rows: that named "steps", or the only one. Others become lists."""
    datasets = [feature for feature in outermost(features) if is_dataset(feature) and not feature.lengths]
    for dataset in datasets:
        if dataset.key == "steps" or len(datasets) == 1:
            return dataset
    return None


def _value_type(dtype: str) -> Any:
    if dtype == "string":
        return pyarrow.binary()
    if BY_NAME[dtype].is_narrow:  # Arrow has no bfloat16, and float32 holds it exactly.
        return pyarrow.float32()
    if BY_NAME[dtype].numpy.kind == "c":
        part = pyarrow.float32() if dtype == "complex64" else pyarrow.float64()
        return pyarrow.struct({"real": part, "imag": part})
    return pyarrow.from_numpy_dtype(BY_NAME[dtype].numpy)


def _arrow_array(values: Any, arrow_type: Any) -> Any:
    """Convert an array, or nested lists of arrays. None in the outermost list is a null."""
    if not len(values):
        return pyarrow.array([], arrow_type)
    if isinstance(values, list) and any(value is None for value in values):
        is_null = np.array([value is None for value in values])
        present = _arrow_array([value for value in values if value is not None], arrow_type)
        return present.take(pyarrow.array(np.cumsum(~is_null) - 1, mask=is_null))
    if not hasattr(arrow_type, "value_type"):
        return _flat_array(values, arrow_type)

    if isinstance(values, np.ndarray):
        lengths = [values.shape[1]] * len(values)
        entries = values.reshape(sum(lengths), *values.shape[2:])
    else:
        lengths = [len(row) for row in values]
        entries = _layout.concatenate(values)
    inner = _arrow_array(entries, arrow_type.value_type)
    if not pyarrow.types.is_fixed_size_list(arrow_type):
        offsets = pyarrow.array(list(accumulate(lengths, initial=0)), pyarrow.int32())
        return pyarrow.ListArray.from_arrays(offsets, inner)
    if set(lengths) != {arrow_type.list_size}:
        raise DecodeError(f"a Sequence does not have its declared length, {arrow_type.list_size}")
    return pyarrow.FixedSizeListArray.from_arrays(inner, arrow_type.list_size)


def _flat_array(values: Any, arrow_type: Any) -> Any:
    if arrow_type == pyarrow.binary():
        return pyarrow.array(values, arrow_type)
    if arrow_type == pyarrow.string():
        try:
            return pyarrow.array(values, pyarrow.binary()).cast(arrow_type)
        except pyarrow.ArrowInvalid:
            raise UsageError("it is not UTF-8, so it can only be read as binary") from None
    array = np.asarray(values)
    if pyarrow.types.is_struct(arrow_type):
        return pyarrow.StructArray.from_arrays([array.real.copy(), array.imag.copy()], ["real", "imag"])
    return pyarrow.array(array.astype(np.float32, copy=False) if arrow_type == pyarrow.float32() else array)
