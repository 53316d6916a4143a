"""A model server on the loopback interface, built on tensorflow-serving-api. It prints its port."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

models = {"half_plus_two"}


class Prediction(prediction_service_pb2_grpc.PredictionServiceServicer):
    def Predict(self, request, context):
        if request.model_spec.name not in models:
            context.abort(grpc.StatusCode.NOT_FOUND, "no such model")
        return predict_pb2.PredictResponse(
            outputs={"y": tf.make_tensor_proto(tf.make_ndarray(request.inputs["x"]) / 2 + 2)}
        )

    def GetModelMetadata(self, request, context):
        signatures = get_model_metadata_pb2.SignatureDefMap()
        signatures.signature_def["serving_default"].inputs["x"].name = "x:0"
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        response.metadata["signature_def"].Pack(signatures)
        return response


class Models(model_service_pb2_grpc.ModelServiceServicer):
    def GetModelStatus(self, request, context):
        state = "AVAILABLE" if request.model_spec.name in models else "UNKNOWN"
        return get_model_status_pb2.GetModelStatusResponse(
            model_version_status=[{"version": 1, "state": state}]
        )

    def HandleReloadConfigRequest(self, request, context):
        models.update(config.name for config in request.config.model_config_list.config)
        return model_management_pb2.ReloadConfigResponse()


server = grpc.server(ThreadPoolExecutor(2))
prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Prediction(), server)
model_service_pb2_grpc.add_ModelServiceServicer_to_server(Models(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(port, flush=True)
sys.stdin.read()
server.stop(0)
