"""`mlkd run`"""


def run() -> None:
    """Remove the haze from photos."""
