"""The ensemble Kalman filter."""
