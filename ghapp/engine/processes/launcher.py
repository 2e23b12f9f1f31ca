"""A script that becomes another program, after entering the sandbox.

Running Python between fork and exec is unsafe in a threaded parent, and a shell would drop variables such as
TF_VAR_a-b. So a bare interpreter is started, and waits for its order: if the parent dies first, nothing runs.
It imports only built-in modules, because it is started for every command.
"""

import _signal  # type: ignore[import-not-found]
import marshal
import posix
import sys

_PR_SET_NO_NEW_PRIVS = 38
_LANDLOCK_RESTRICT_SELF = 446


def _restrict(ruleset: int) -> None:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    word = ctypes.c_long
    if libc.prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0)) or libc.syscall(
        word(_LANDLOCK_RESTRICT_SELF), word(ruleset), word(0)
    ):
        raise OSError(ctypes.get_errno(), "the sandbox could not be entered")
    posix.close(ruleset)


def _launch(orders: int) -> None:
    with open(orders, "rb") as pipe:
        program, argv, environment, ruleset = marshal.loads(pipe.read())
    # Python ignores the first two, and a shell's `&` the third, which is how a child is stopped.
    for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGINT):
        _signal.signal(ignored, _signal.SIG_DFL)
    try:
        if ruleset is not None:
            _restrict(ruleset)
        posix.execve(program, argv, environment)
    except (OSError, ValueError) as error:
        print(f"{argv[0]} could not be started: {error}", file=sys.stderr)
        sys.exit(126)


if __name__ == "__main__":
    _launch(int(sys.argv[1]))
