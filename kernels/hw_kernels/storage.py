"""Telling tensors apart by the memory that they use."""

from torch import Tensor


def storage_of(tensor: Tensor) -> int:
    """A number that is the same for a tensor and all its views."""
    return tensor.untyped_storage().data_ptr()
