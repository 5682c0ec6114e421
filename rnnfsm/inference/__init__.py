"""What every job shares: the rows as arrays, one noise model, one filter, and rival machines."""
