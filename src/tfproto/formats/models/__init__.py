"""Look inside SavedModels, .meta files and frozen graphs. Nothing in a model is ever executed."""

from tfproto.formats.models._model import Model, Signature, TensorSpec, open, open_all

__all__ = ["Model", "Signature", "TensorSpec", "open", "open_all"]
