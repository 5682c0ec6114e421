"""Tests for structure in a machine's misses. Independent noise has none."""
