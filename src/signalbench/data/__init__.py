"""Where series come from, and how they are split for training and testing."""
