"""Follow a known machine through a recording, and say where and why the device departs from it."""
