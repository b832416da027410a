"""From stored estimates to scores, rankings and verdicts."""
