"""A script that Terragrunt takes for the engine, for its source of credentials, and for a transport of Git's.

It hands each call to Planpost, which runs the engine itself, so that a unit gets the same limits, signals and
provider store as a plain root. It runs inside the sandbox, and imports little, because it is started many times.
"""

import _socket
import marshal
import os
import sys

UNIT = "PLANPOST_UNIT"  # tells a call that is made for a dependency from the unit's own
SETTINGS: dict[str, str] = {}  # filled in for each session


def _ask(kind: str, arguments: list[str]) -> dict[str, str]:
    fields = (kind, os.getcwd(), str(len(arguments)), *arguments, *map("=".join, os.environ.items()))  # noqa: PTH109
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(SETTINGS["socket"])
    connection.sendall(b"\0".join(map(os.fsencode, fields)))
    connection.shutdown(_socket.SHUT_WR)
    answer: dict[str, str] = marshal.loads(b"".join(iter(lambda: connection.recv(1 << 20), b"")))
    if answer.get("error"):
        sys.exit(answer["error"])
    return answer


def _engine(arguments: list[str]) -> None:
    if arguments in (["-version"], ["--version"]):
        print(SETTINGS["banner"])
    elif "TG_CTX_HOOK_NAME" in os.environ:
        os.execv(SETTINGS["engine"], [SETTINGS["engine"], *arguments])
    else:
        answer = _ask("engine", arguments)
        sys.stdout.buffer.write(answer.get("output", "").encode())
        if answer.get("copy"):
            import shutil

            shutil.copyfile(answer["plan"], answer["copy"])


def _credentials() -> None:
    """Terragrunt runs this in a unit's directory before it does anything for that unit."""
    import json

    given = {}
    if SETTINGS["credentials"]:
        import shlex
        import subprocess

        given = json.loads(
            subprocess.run(shlex.split(SETTINGS["credentials"]), stdout=subprocess.PIPE, check=True).stdout
        )
    print(json.dumps(given | {"envs": (given.get("envs") or {}) | {UNIT: os.getcwd()}}))  # noqa: PTH109


def _git(url: str) -> None:
    """Serves a copy that Planpost has fetched, so that its credentials stay out of Terragrunt's reach."""
    for line in open(0, "rb", buffering=0, closefd=False):  # noqa: SIM115
        if line == b"capabilities\n":
            os.write(1, b"connect\n\n")
        elif line == b"connect git-upload-pack\n":
            copy = _ask("git", [url])["output"]
            os.write(1, b"\n")
            os.execvp("git", ["git", "upload-pack", copy])
        else:
            sys.exit("Planpost lets Git only fetch.")


if __name__ == "__main__":
    if sys.argv[0].endswith("git-remote-planpost"):
        _git(sys.argv[2])
    elif sys.argv[0].endswith("planpost-credentials"):
        _credentials()
    else:
        _engine(sys.argv[1:])
