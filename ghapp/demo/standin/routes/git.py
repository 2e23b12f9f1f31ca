"""Git over HTTP: the real `git http-backend`, and downloads from Git LFS, behind a token."""

import subprocess

from flask import Blueprint, Response, jsonify, request

from ghapp.demo.standin.gitstore import environment
from ghapp.demo.standin.records import Refusal
from ghapp.demo.standin.repository import Repository
from ghapp.demo.standin.routes.calls import find_repository, hub, permit

routes = Blueprint("git", __name__)

CHALLENGE = {"WWW-Authenticate": 'Basic realm="GitHub"'}


@routes.get("/lfs/<int:repository>/<oid>")
def large_file(repository: int, oid: str) -> Response:
    """As on GitHub, the address is all the permission that it takes."""
    return Response(next(each for each in hub().repositories.values() if each.id == repository).large_files[oid])


@routes.post("/<owner>/<name>/info/lfs/objects/batch", defaults={"service": "lfs"})
@routes.get("/<owner>/<name>/info/refs", defaults={"service": "info/refs"})
@routes.post("/<owner>/<name>/<any('git-upload-pack', 'git-receive-pack'):service>")
def serve(owner: str, name: str, service: str) -> Response:
    if request.authorization and request.authorization.type != "basic":
        return Response("Invalid credentials\n", 401, CHALLENGE, mimetype="text/plain")
    pushing = "git-receive-pack" in (service, request.args.get("service"))
    try:
        repository = find_repository(owner, name.removesuffix(".git"))
        anonymous = not (repository.private or pushing or request.authorization)
        user = "" if anonymous else permit(repository, "write" if pushing else "read", "contents")
    except Refusal as refusal:
        message = "Repository not found." if refusal.status == 404 else refusal.message
        return Response(f"{message}\n", refusal.status, CHALLENGE, mimetype="text/plain")
    response = _large_files(repository) if service == "lfs" else _backend(repository, service)
    if service == "git-receive-pack":
        repository.notice_push(user)
    return response


def _large_files(repository: Repository) -> Response:
    def described(oid: str) -> dict[str, object]:
        if oid not in repository.large_files:
            return {"error": {"code": 404, "message": "Object does not exist on the server"}}
        return {"actions": {"download": {"href": f"{hub().url}/lfs/{repository.id}/{oid}"}}}

    return jsonify(objects=[each | described(each["oid"]) for each in request.get_json(force=True)["objects"]])


def _backend(repository: Repository, service: str) -> Response:
    sent = request.get_data()
    variables = {
        "GIT_PROJECT_ROOT": str(repository.git.directory),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "PATH_INFO": f"/{service}",
        "REQUEST_METHOD": request.method,
        "QUERY_STRING": request.query_string.decode(),
        "CONTENT_TYPE": request.content_type or "",
        "CONTENT_LENGTH": str(len(sent)),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
    }
    answer = subprocess.run(["git", "http-backend"], input=sent, capture_output=True, env=environment() | variables)
    head, _, content = answer.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(content, headers.pop("Status", "200 OK"), headers)
