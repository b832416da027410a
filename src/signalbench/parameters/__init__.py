"""Learning a model's parameters: maximum likelihood and PMMH."""
