class CensusError(Exception):
    """There is no verdict: the input was bad, or the server could not be reached."""
