"""What every format implements or is given: Format, Job, progress, checking and tensors by name."""
