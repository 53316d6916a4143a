"""A model as the source of a conversion that freezes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tfproto._io._location import Location
from tfproto._io._names import MODEL_FILES
from tfproto.errors import Remedy, UsageError
from tfproto.formats import graphs
from tfproto.formats._finding._found import Found
from tfproto.formats._protocol._format import Job, Writer
from tfproto.formats.files._bare_messages import MessageFormat
from tfproto.formats.models import _format as models
from tfproto.pb.tensorflow import GraphDef


class Frozen(MessageFormat):
    """Reads a model as one message, its frozen graph. It is in no list of formats, so it claims no file."""

    def __init__(
        self, found: Found, signature: str | None, outputs: Iterable[str] | Mapping[str, str] | None
    ) -> None:
        if found.kind != models.ModelFormat.kind:
            reason = f"it holds {found.kind}, and only a SavedModel or a .meta file has a graph to freeze"
            raise UsageError(reason, path=found.path)
        self._signature, self._outputs = signature, outputs

    def check_conversion(self, found: Found, target: Location, writer: Writer, job: Job) -> None:
        if target.name in MODEL_FILES:
            reason = "this is the name of a SavedModel, and a frozen graph is not one; name it frozen.pb"
            raise UsageError(reason, path=target)

    def message(self, found: Found, job: Job) -> GraphDef:
        every = models.graphs(found, job.tags)
        chosen = [model for model in every if len(every) == 1 or model.tags == ["serve"]]
        if not chosen:
            choices = ", ".join(str(model.tags) for model in every)
            remedy = Remedy("tags", ..., f"with one of {choices}")
            raise UsageError("it has several tag sets", path=found.path, remedies=[remedy])
        with chosen[0] as model:
            return graphs.freeze(model, signature=self._signature, outputs=self._outputs)
