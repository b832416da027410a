"""The figures. Each function draws one, or returns nothing where it would say nothing."""
