"""Learn a small machine whose inputs were not recorded, only their probability."""
