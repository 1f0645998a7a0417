"""Files, data sets and live sources to blocks of samples or to frames."""
