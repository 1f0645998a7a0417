"""Features of a transmitter's hardware that do not depend on the bits it sends or on how strong it is."""
