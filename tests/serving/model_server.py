"""A model server on the loopback interface, built on tensorflow-serving-api, that runs SavedModels in sessions.

No binary of TensorFlow Serving is on a package index. The checks, the status codes and the encodings here
follow its source: predict_util.cc, classifier.cc, regressor.cc, get_model_metadata_impl.cc,
get_model_status_impl.cc and server_core.cc.
"""

from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)


class Servable:
    def __init__(self, folder):
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            self.signatures = tf.compat.v1.saved_model.load(
                self.session, ["serve"], str(folder)
            ).signature_def

    def run(self, signature, inputs, outputs, context):
        """Python's session would cast the inputs, and the server's does not."""
        feeds = {}
        for key, proto in inputs.items():
            if proto.dtype != signature.inputs[key].dtype:
                context.abort(StatusCode.INVALID_ARGUMENT, f"Expects {key} to have another dtype")
            feeds[signature.inputs[key].name] = tf.make_ndarray(proto)
        try:
            return self.session.run({key: signature.outputs[key].name for key in outputs}, feeds)
        except (tf.errors.InvalidArgumentError, ValueError) as error:
            context.abort(StatusCode.INVALID_ARGUMENT, str(error)[-1000:])


class ModelServer(
    prediction_service_pb2_grpc.PredictionServiceServicer, model_service_pb2_grpc.ModelServiceServicer
):
    def __init__(self):
        self.models = defaultdict(dict)
        self.labels = {}
        self.calls = Counter()
        options = [("grpc.max_receive_message_length", 2**31 - 1)]
        self._server = grpc.server(ThreadPoolExecutor(2), options=options)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self._server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self, self._server)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def stop(self):
        self._server.stop(0)

    def load(self, name, version, folder):
        self.models[name][version] = Servable(folder)

    def _servable(self, method, request, response, context):
        self.calls[method] += 1
        spec = request.model_spec
        if not spec.name:
            context.abort(StatusCode.INVALID_ARGUMENT, "ModelSpec has no name specified.")
        version = (
            spec.version.value if spec.HasField("version") else max(self.models[spec.name], default=None)
        )
        if spec.HasField("version_label"):
            if spec.version_label not in self.labels:
                context.abort(StatusCode.INVALID_ARGUMENT, "Unrecognized servable version label")
            version = self.labels[spec.version_label]
        if version not in self.models[spec.name]:
            context.abort(StatusCode.NOT_FOUND, "Servable not found for request")
        response.model_spec.name, response.model_spec.version.value = spec.name, version
        return self.models[spec.name][version]

    def GetModelMetadata(self, request, context):
        if request.metadata_field != ["signature_def"]:
            context.abort(StatusCode.INVALID_ARGUMENT, "Metadata field is not supported")
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        servable = self._servable("GetModelMetadata", request, response, context)
        response.metadata["signature_def"].Pack(
            get_model_metadata_pb2.SignatureDefMap(signature_def=servable.signatures)
        )
        return response

    def Predict(self, request, context):
        response = predict_pb2.PredictResponse()
        servable = self._servable("Predict", request, response, context)
        signature = servable.signatures.get(request.model_spec.signature_name or "serving_default")
        if signature is None:
            context.abort(StatusCode.FAILED_PRECONDITION, "Serving signature key not found.")
        inputs = {**signature.defaults, **request.inputs}
        if set(inputs) != set(signature.inputs):
            context.abort(StatusCode.INVALID_ARGUMENT, "input size does not match signature")
        outputs = request.output_filter or list(signature.outputs)
        if len(set(outputs) & set(signature.outputs)) != len(outputs):
            context.abort(StatusCode.INVALID_ARGUMENT, "output tensor alias not found, or duplicate")
        for key, array in servable.run(signature, inputs, outputs, context).items():
            proto = tf.make_tensor_proto(array)
            if array.dtype == "float32":  # By default the server answers in typed fields.
                proto.tensor_content, proto.float_val[:] = b"", array.ravel().tolist()
            response.outputs[key].CopyFrom(proto)
        return response

    def _run_examples(self, method, request, response, outputs, context):
        servable = self._servable(method, request, response, context)
        signature = servable.signatures.get(request.model_spec.signature_name or "serving_default")
        if signature is None or list(signature.inputs) != ["inputs"] or not outputs & set(signature.outputs):
            context.abort(StatusCode.INVALID_ARGUMENT, f"No signature for {method} was found")
        serialized = [example.SerializeToString() for example in request.input.example_list.examples]
        if not serialized:
            context.abort(StatusCode.INVALID_ARGUMENT, "Input is empty.")
        inputs = {"inputs": tf.make_tensor_proto(serialized)}
        return servable.run(signature, inputs, outputs & set(signature.outputs), context)

    def Classify(self, request, context):
        response = classification_pb2.ClassificationResponse()
        results = self._run_examples("Classify", request, response, {"classes", "scores"}, context)
        for row, scores in enumerate(results["scores"]):
            classes = response.result.classifications.add().classes
            for column, score in enumerate(scores):
                classes.add(
                    label=results["classes"][row, column] if "classes" in results else "", score=score
                )
        return response

    def Regress(self, request, context):
        response = regression_pb2.RegressionResponse()
        for value in self._run_examples("Regress", request, response, {"outputs"}, context)["outputs"].flat:
            response.result.regressions.add(value=value)
        return response

    def GetModelStatus(self, request, context):
        spec = request.model_spec
        versions = [
            each
            for each in self.models[spec.name]
            if not spec.HasField("version") or each == spec.version.value
        ]
        if not versions:
            context.abort(StatusCode.NOT_FOUND, "Could not find any versions of model")
        states = [{"version": version, "state": "AVAILABLE"} for version in sorted(versions, reverse=True)]
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=states)

    def HandleReloadConfigRequest(self, request, context):
        for config in request.config.model_config_list.config:
            newest = max(Path(config.base_path).iterdir(), key=lambda folder: int(folder.name))
            self.load(config.name, int(newest.name), newest)
        return model_management_pb2.ReloadConfigResponse()
