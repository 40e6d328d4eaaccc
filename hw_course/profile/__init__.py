"""Predict a kernel's time on a GPU, without one. docs/profile.md is the manual."""

from hw_course.profile.prediction import Prediction, Unpredictable
from hw_course.profile.profiler import predict

__all__ = ["Prediction", "Unpredictable", "predict"]
