"""What every format knows of tensors: dtypes, shapes, and elements as bytes."""
