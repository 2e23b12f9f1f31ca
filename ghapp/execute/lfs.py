"""Downloads files from Git LFS, by its batch API."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import DecodeError, Struct, json

from ghapp.engine.downloads import GitAccess
from ghapp.engine.network import web_client
from ghapp.engine.processes.process import Launch
from ghapp.model.errors import PlanpostError
from ghapp.plan.document import Plan
from ghapp.repo.git.tree import EXECUTABLE, Tree

MOST_GIBIBYTES = 2  # for one component, and for each of its submodules

_POINTER = re.compile(rb"oid sha256:([0-9a-f]{64})\s+size (\d{1,15})\s*$")
_POINTER_TEXT = re.compile(
    rb'"(?:version https://git-lfs\.github\.com/spec|dmVyc2lvbiBodHRwczovL2dpdC1sZnM)'
)  # or base64
_MEDIA_TYPE = "application/vnd.git-lfs+json"
_BATCH, _SECONDS = 100, 120


class _Action(Struct):
    href: str
    header: dict[str, str] = {}


class _Object(Struct):
    oid: str
    actions: dict[str, _Action] = {}


class _Batch(Struct):
    objects: list[_Object]


def download(url: str, access: GitAccess, launch: Launch, tree: Tree, paths: Sequence[str], into: Path) -> None:
    """`url` is the repository's. Each path is a pointer in `tree`, and is written under `into`."""
    if not paths:
        return
    pointers = {
        path: (found[1].decode(), int(found[2])) for path in paths if (found := _POINTER.search(tree.read(path)))
    }
    if sum(size for _, size in pointers.values()) > MOST_GIBIBYTES << 30:
        raise PlanpostError(f"It reads more than {MOST_GIBIBYTES} GiB from Git LFS, the most that Planpost fetches.")
    path = paths[0]
    try:
        endpoint, headers, environment = _endpoint(url, access, launch)
        actions = _actions(endpoint, headers, environment, dict(pointers.values()))
        for path in paths:
            oid, size = pointers.get(path, ("", 0))
            if oid not in actions:
                raise ValueError("the server does not have it")
            (into / path).parent.mkdir(parents=True, exist_ok=True)
            _save(actions[oid], environment, oid, size, into / path)
            (into / path).chmod(0o755 if tree.modes[path] == EXECUTABLE else 0o644)
    except (OSError, ValueError, DecodeError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        # Its own words would give the address, which is signed.
        why = (
            f"the server answered {status}" if status else type(error).__name__ if isinstance(error, OSError) else error
        )
        raise PlanpostError(
            f"{path} could not be fetched from Git LFS ({why}), and the engine would read its pointer for the content. "
            "Push it with `git lfs push --all`, or commit the file itself."
        ) from None


def refuse_pointers(plan: Plan) -> None:
    """Git LFS is not asked for the files of a downloaded module."""
    for each in plan.resource_changes:
        if not each.idle and _POINTER_TEXT.search(bytes(each.change.after)):
            raise PlanpostError(
                f"A {each.type} would be given a Git LFS pointer in place of a file's content. Planpost fetches no LFS "
                "files for downloaded code: commit the file itself there, or make that repository a submodule."
            )


def _endpoint(url: str, access: GitAccess, launch: Launch) -> tuple[str, dict[str, str], dict[str, str]]:
    """With the headers and the trust that Git would use there."""
    with TemporaryDirectory(dir=launch.spool) as empty:
        url = access.run(launch, Path(empty), "ls-remote", "--get-url", "--", url)
        url = re.sub(r"^(?:ssh://)?[\w.-]+@([^:/]+)(?::\d+/|[:/])", r"https://\1/", url).removesuffix(".git") + ".git"
        said = access.run(launch, Path(empty), "config", "--get-urlmatch", "http", url, ok=(0, 1, 128))
    settings = dict(line.partition(" ")[::2] for line in said.splitlines())
    name, _, value = settings.get("http.extraheader", "").partition(": ")
    trust = {"SSL_CERT_FILE": settings["http.sslcainfo"]} if "http.sslcainfo" in settings else {}
    return f"{url}/info/lfs/objects/batch", {name: value} if value else {}, {**launch.environment, **trust}


def _actions(
    endpoint: str, headers: Mapping[str, str], environment: Mapping[str, str], sizes: Mapping[str, int]
) -> dict[str, _Action]:
    wanted, found = [{"oid": oid, "size": size} for oid, size in sizes.items()], dict[str, _Action]()
    headers = {**headers, "Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
    with web_client(environment, endpoint) as client:
        for start in range(0, len(wanted), _BATCH):
            body = {"operation": "download", "transfers": ["basic"], "objects": wanted[start : start + _BATCH]}
            answer = client.post(endpoint, json.encode(body), headers=headers, timeout=_SECONDS)
            answer.raise_for_status()
            objects = json.decode(answer.content, type=_Batch).objects
            found |= {each.oid: each.actions["download"] for each in objects if "download" in each.actions}
    return found


def _save(action: _Action, environment: Mapping[str, str], oid: str, size: int, file: Path) -> None:
    digest = hashlib.sha256()
    with (
        web_client(environment, action.href) as client,
        client.get(action.href, headers=action.header, stream=True, timeout=_SECONDS) as answer,
        file.open("wb") as written,
    ):
        answer.raise_for_status()
        for chunk in answer.iter_content(1 << 20):
            digest.update(chunk)
            if written.write(chunk) and written.tell() > size:
                break
    if digest.hexdigest() != oid:
        raise ValueError("what the server gave is not the file that was committed")
