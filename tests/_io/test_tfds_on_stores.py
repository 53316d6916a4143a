"""A TFDS dataset is written, replaced and read on each kind of storage."""

import pytest

from tfproto.errors import ExistsError
from tfproto.formats import files, tfds


def test_a_dataset_is_written_and_replaced(place):
    def write(names, labels, **options):
        splits, features = {"train": ({"n": label} for label in labels)}, {"n": tfds.class_label(names)}
        return tfds.write(place.at("arm/1.0.0"), splits, features=features, shard_size=1, **options)

    write(["a", "b"], ["a", "b"])
    before = place.files()
    with pytest.raises(ExistsError):
        write(["a", "b"], ["b"])
    with pytest.raises(ValueError, match="no class"):
        write(["a", "b"], ["b", "c"], force=True)
    assert place.files() == before

    assert write(["x", "y"], ["y", "x"], force=True).labels == {"n": ["x", "y"]}
    dataset = tfds.open(place.at("arm"), "train")
    assert list(dataset) == dataset[:] == [{"n": 1}, {"n": 0}]
    assert len(place.files()) == len(before) == 5 and files.verify(place.at("arm")).ok
