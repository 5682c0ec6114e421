"""Learn a state machine or an LSTM. `python train.py --help` lists the experiments."""

from rnnlab.cli import train

if __name__ == "__main__":
    train()
