"""The kernels and pieces of kernels that the tuned ops share."""
