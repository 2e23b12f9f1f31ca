"""Submodules, Git LFS, and modules over SSH."""

import getpass
import hashlib
import os
import socket
import subprocess
from contextlib import contextmanager

from ghapp.demo.standin.gitstore import Submodule
from ghapp.engine.downloads import GitAccess
from ghapp.engine.processes.sandbox import Sandbox
from tests.engine.bench import RESOURCE, Bench, actions
from tests.support import tools
from tests.support.world import PROTECTED, conclusion, data, requiring, summary

LFS = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def pointer(repository, content):
    oid = hashlib.sha256(content).hexdigest()
    if repository:
        repository.large_files[oid] = content
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


def submodule(url, commit):
    return {".gitmodules": f'[submodule "x"]\n\tpath = vendor\n\turl = {url}\n', "vendor": Submodule(commit)}


def reading(name, expression):
    return f'resource "terraform_data" "{name}" {{\n  input = {expression}\n}}\n'


def test_submodule_is_checked_out(world):
    private = world.hub.repositories["acme/modules"]
    inside = {
        "names/a.txt": "",
        "names/b.txt": "",
        "db/main.tf": data("db", "v1", PROTECTED),
        "c.bin": pointer(private, b"inner"),
    }
    first = private.commit("main", LFS | inside)
    repository = world.start(files=LFS | submodule("../modules.git", first))
    code = (
        reading("names", 'join(",", fileset("../vendor/names", "*"))') + 'module "m" {\n  source = "../vendor/db"\n}\n'
    )
    code += reading("large", '"${file("large.bin")} ${file("../vendor/c.bin")}"')
    world.merge(world.approved(world.root("app", code) | {"app/large.bin": pointer(repository, b"outer")}))
    assert world.values("app") == {"names": "a.txt,b.txt", "db": "v1", "large": "outer inner"}
    pull = world.open({"vendor": Submodule(private.commit("main", {"db/main.tf": "# Nothing is left.\n"}))})
    assert "1 protected resource" in summary(pull)


def test_component_stops_if_what_it_reads_cannot_be_fetched(world):
    vault = world.hub.create_repository(f"acme/vault-{world.name}", {"names/a.txt": ""})
    world.start(files=LFS | submodule(f"{vault.url}.git", vault.branches["main"]))
    files = world.root("a", reading("x", 'fileset("../vendor/names", "*")')) | world.root("c", data("x"))
    pull = world.open(files | world.root("b", reading("x", 'file("x.bin")')) | {"b/x.bin": pointer(None, b"lost")})
    assert "The submodule vendor could not be fetched" in summary(pull)
    assert "b/x.bin could not be fetched from Git LFS" in summary(pull)
    assert "1 to create" in summary(pull)
    assert conclusion(pull, "plan") == "failure"


@contextmanager
def ssh_server(directory):
    """Gives its address, and the access that reaches it."""
    for name in ("host", "user"):
        subprocess.run(
            [tools.program("openssh", "ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", directory / name], check=True
        )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": directory / "host",
        "AuthorizedKeysFile": directory / "user.pub",
    }
    options |= {"StrictModes": "no", "PidFile": "none", "PasswordAuthentication": "no"}
    command = [
        tools.program("openssh", "sshd"),
        "-De",
        "-f/dev/null",
        *(f"-o{key}={value}" for key, value in options.items()),
    ]
    if os.geteuid() == 0:  # it then needs a user and a directory to confine itself to, which the machine may lack
        (directory / "passwd").write_text("root:x:0:0::/:/bin/sh\nsshd:x:65533:65533::/:/bin/false\n")
        prepare = f"mount --bind {directory}/passwd /etc/passwd"
        prepare += ' && mount -t tmpfs -o mode=755 none /var && mkdir /var/empty && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", prepare, "sh", *command]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "listening" in (said := server.stderr.readline()), said
            hosts = f"[127.0.0.1]:{port} {(directory / 'host.pub').read_text()}"
            yield (
                f"{getpass.getuser()}@127.0.0.1:{port}",
                GitAccess(ssh_keys=((directory / "user").read_text(),), known_hosts=hosts),
            )
        finally:
            server.kill()


def test_ssh_key_reaches_only_the_download(tmp_path):
    bench = Bench("opentofu", tmp_path, tools.cli_config(tmp_path))
    bench.environment["PATH"] += f":{tools.prefix('openssh')}/bin"
    path = bench.module_repository(RESOURCE).removeprefix("git::file://")
    with ssh_server(tmp_path) as (address, access):
        bench.write(f'module "m" {{\n  source = "git::ssh://{address}{path}"\n}}\n')
        sandbox = Sandbox(read=(tools.prefix("openssh"),))
        with bench.session(sandbox=sandbox, downloads=access) as session:
            assert actions(session.plan()) == {"module.m.terraform_data.a": "create"}
            assert b"ssh" not in session.run(["sh", "-c", "env | grep -v ^PATH= | grep -v /"], 60).stdout.lower()
            assert not [
                file
                for file in (tmp_path / "scratch").rglob("*")
                if file.is_file() and b"PRIVATE KEY" in file.read_bytes()
            ]
        unknown_host = GitAccess(ssh_keys=access.ssh_keys)
        assert "Host key verification failed" in " ".join(
            str(bench.plan(sandbox=sandbox, downloads=unknown_host).diagnostics).split()
        )


def test_pointer_is_never_taken_for_the_content(world):
    public = world.hub.create_repository(f"acme/{world.name}-modules", {"README.md": ""}, private=False)
    reading = 'resource "terraform_data" "a" {\n  input = file("${path.module}/x.bin")\n}\n'
    public.commit("main", LFS | {"main.tf": reading, "x.bin": pointer(public, b"content")})
    script = requiring("external") + 'data "external" "a" {\n  program = ["sh", "read.sh"]\n}\n'
    repository = world.start(files=LFS)
    pull = world.open(
        world.root("downloads", f'module "m" {{\n  source = "git::{public.url}.git"\n}}\n')
        | world.root("runs", script)
        | {"runs/read.sh": "cd ..; cat data/y.bin >&2 && echo {}", "data/y.bin": pointer(repository, b"content")}
    )
    assert "would be given a Git LFS pointer" in summary(pull)
    assert "No such file" in summary(pull)
