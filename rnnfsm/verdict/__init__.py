"""Checks on a finished machine. The search cannot import them, so it cannot aim at them."""
