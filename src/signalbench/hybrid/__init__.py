"""Filters that are partly given and partly learned. Only KalmanNet's files import torch."""
