"""Fit an LSTM to a plant log, freely or so that its observer can be proved."""
