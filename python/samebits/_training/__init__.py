"""Training on any number of workers. `samebits.torch` is its public face."""
