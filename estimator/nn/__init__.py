"""A recurrent network: its equations, its weights and files, and the logs that it reads."""
