"""The command-line experiments: each reads files, calls one function and writes the results."""
