"""Namimatsu et al., *Emulating FSM using RNN based on Autocorrelation*."""
