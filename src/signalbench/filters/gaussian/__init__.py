"""The Kalman family."""
