"""Design a gain for a given network and a log, and judge it."""
