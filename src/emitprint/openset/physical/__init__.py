"""Which enrolled device a burst's physical features belong to, from few bursts and physical priors."""
