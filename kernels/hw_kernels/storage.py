"""Telling tensors apart by the memory that they use."""

from torch import Tensor


def storage_of(tensor: Tensor) -> int:
    """The same number for a tensor and all its views."""
    return tensor.untyped_storage().data_ptr()
