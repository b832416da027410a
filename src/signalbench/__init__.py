"""Neural networks against model-based filters on noisy signals."""
