"""What both scripts need: the stand-in's address, and a way to have the test act on it."""

import signal
import sys
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 90


def begin() -> str:
    """Gives the stand-in's address. From here on no other can be reached, and a hang ends the script."""
    url = sys.argv[1]
    stand_in = (LOOPBACK, urlsplit(url).port)

    def refuse_others(event: str, arguments: tuple[object, ...]) -> None:
        if event == "socket.getaddrinfo" and arguments[0] != LOOPBACK:
            raise PermissionError(f"{arguments[0]} is not the stand-in")
        if event == "socket.connect" and arguments[1] != stand_in:
            raise PermissionError(f"{arguments[1]} is not the stand-in")

    sys.addaudithook(refuse_others)
    signal.alarm(PATIENCE_SECONDS)
    return url


def ask_test_to(action: str) -> None:
    """The test plays the people and the service, and reads its cues from stdout."""
    print(action, flush=True)
