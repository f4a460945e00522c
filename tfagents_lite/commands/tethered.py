"""The command line for a sweep's runs: it saves and exits when its input closes.

That happens however its parent ends, so a lost worker leaves no trainer behind.
"""

import os
import signal
import threading

from tfagents_lite.commands.cli import main


def _stop_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    main()
