"""Where the package's messages go."""

import logging
import sys

import tqdm


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.tqdm.write(prefix + record.getMessage(), sys.stderr)  # Above any bar.


def show_messages() -> None:
    """Prints them, unless the program has set up the 'tfagents_lite' logger itself."""
    logger = logging.getLogger("tfagents_lite")
    if not logger.handlers and logger.level == logging.NOTSET:
        logger.addHandler(_Handler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
