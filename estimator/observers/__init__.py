"""Observers as they run: in a loop or over a log, in torch, stored, or exported."""
