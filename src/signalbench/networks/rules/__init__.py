"""The learning rules: how examples change a network's weights."""
