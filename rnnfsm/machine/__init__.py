"""Machines, exact operations on them, their files and their pictures."""
