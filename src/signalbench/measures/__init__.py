"""How an estimate is measured against the truth, for tuning and for ranking alike."""
