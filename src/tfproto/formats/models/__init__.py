"""Look inside SavedModels, .meta files and frozen graphs. Nothing in a model is ever executed."""

from tfproto import _moved
from tfproto.formats.models._model import Model
from tfproto.formats.models._open import open, open_all
from tfproto.formats.models._signatures import Signature, TensorSpec

__all__ = ["Model", "Signature", "TensorSpec", "open", "open_all"]
_moved.publish(globals())
