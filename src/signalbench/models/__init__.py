"""State-space models, their distributions and the simulator."""
