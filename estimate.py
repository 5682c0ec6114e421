"""Track an LSTM or a state machine. `python estimate.py --help` lists the experiments."""

from rnnlab.cli import estimate

if __name__ == "__main__":
    estimate()
