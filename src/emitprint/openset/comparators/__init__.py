"""The scorers of the published methods that emitprint is compared with. Matching needs NumPy alone."""
