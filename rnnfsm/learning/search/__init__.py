"""The search for the machine with the shortest description of the rows."""
