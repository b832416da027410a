"""Sizes past which input is refused, set well above real use."""

STUDY_BYTES = 1_000_000
STUDY_VALUES = 100_000  # counted after YAML aliases are expanded
CELLS = 100_000
STEPS = 10_000_000
SERIES_VALUES = 100_000_000  # steps x (state + observation components)
HORIZON = 1_000
PARTICLES = 10_000_000
TRIALS = 10_000
CELL_MEMORY_GB = 200  # by the study's own estimate
CELL_DISK_GB = 10
MISSED_ROWS = 100_000  # between two live readings
