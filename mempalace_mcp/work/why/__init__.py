"""Traces code to the sessions behind it, and to the reasons that were given in them."""
