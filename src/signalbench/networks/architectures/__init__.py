"""The networks themselves, as small torch modules that know nothing of data or training."""
