"""Series, tasks and beliefs, and the handling of lags and gaps that every part shares."""
