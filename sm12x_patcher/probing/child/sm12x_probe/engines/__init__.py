"""What the probes of one engine share. `<package>.py` is imported before each of them."""
