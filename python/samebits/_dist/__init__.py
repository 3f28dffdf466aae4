"""`samebits.dist` is the public face of these."""
