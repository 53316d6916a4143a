"""Names and limits that more than one format needs."""

MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
VARIABLES = "variables/variables"
TENSOR_VARIANT = "tensorflow::Tensor"
MAX_DEPTH = 32
"""How deeply variants may nest, by default."""
