"""A client built on tensorflow-serving-api. It calls each address that it is given, and prints the answers."""

import sys

import grpc
import tensorflow as tf
from tensorflow_serving.apis import classification_pb2, predict_pb2, prediction_service_pb2_grpc

for address in sys.argv[1:]:
    with grpc.insecure_channel(address) as channel:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        request = predict_pb2.PredictRequest(inputs={"x": tf.make_tensor_proto([1.0, 2.0])})
        print(tf.make_ndarray(stub.Predict(request, timeout=60).outputs["y"]).tolist())
        print(stub.Predict.future(predict_pb2.PredictRequest(), timeout=60).code().name)
        print(stub.Classify.future(classification_pb2.ClassificationRequest(), timeout=60).code().name)
