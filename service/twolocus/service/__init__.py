"""The HTTP routes, the command line and its supervisor."""
