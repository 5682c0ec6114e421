"""Machines with probabilities: for logs of events, for data outputs, and for damaged logs."""
