"""Open-world RF fingerprinting from raw IQ."""
