"""The check of a file's class reads the file's own bytes, which any writer may have made."""

from random import Random

import pytest

import tfproto
from tests._codec.random_messages import random_message
from tfproto import GraphDef, NodeDef, TensorProto
from tfproto._codec._fit import Fit


@pytest.mark.parametrize("name", ["Scalars", "Maps", "Groups", "Extendable", "Required", "WellKnown"])
def test_every_kind_of_field_fits_its_own_class(kinds, name):
    cls, random = getattr(kinds, name), Random(0)
    for _ in range(20):
        fit = Fit(cls, random_message(cls, random).to_bytes())
        assert (fit.misfit, fit.has_unknown_fields) == (None, False)


@pytest.mark.parametrize(
    ("cls", "data"),
    [
        (NodeDef, b"\x2a\x07\x12\x02\x18\x01\x0a\x01N"),  # A map's value before its key.
        (NodeDef, b"\x12\x03Add\x0a\x81\x00a"),  # Fields out of order, with a padded length.
        (TensorProto, b"\x38\x01\x3a\x02\x02\x03"),  # One list, first unpacked and then packed.
    ],
)
def test_what_other_writers_may_write_fits(cls, data):
    assert not cls.parse_from(data).unknown_fields()
    fit = Fit(cls, data)
    assert (fit.misfit, fit.is_doubtful, fit.has_unknown_fields) == (None, False, False)


def test_a_wrong_type_is_found_after_many_sound_parts(tmp_path):
    (tmp_path / "a.pb").write_bytes(GraphDef(node=[{"name": "a"}] * 1000).to_bytes() + b"\x20\x01")
    with pytest.raises(tfproto.DecodeError, match=r"GraphDef\.versions holds a value of another type"):
        tfproto.load(tmp_path / "a.pb", GraphDef)


def test_damage_behind_a_padded_tag_is_refused_on_every_back_end(tmp_path):
    (tmp_path / "a.pb").write_bytes(b"\x8a\x00\x02\x0a\x7f")
    with pytest.raises(tfproto.DecodeError, match=r"not a valid tensorflow\.GraphDef"):
        tfproto.load(tmp_path / "a.pb", GraphDef)
