import os
import socket
import subprocess
import sys

import pytest

from ghapp.engine.cache import cache_directory
from ghapp.engine.downloads import GitAccess
from ghapp.engine.processes.sandbox import Sandbox
from tests.engine.bench import RESOURCE, actions, errors, outputs, requires, snapshot


@pytest.fixture
def key(tmp_path):
    (tmp_path / "app.pem").write_text("the-private-key")
    return tmp_path / "app.pem"


@pytest.fixture
def neighbour():
    """Another process of the same user, as the App's own are."""
    with subprocess.Popen(["sleep", "600"], env={"SECRET": "the-private-key"}) as process:
        yield process
        process.kill()


def test_engine_reads_only_what_is_listed(bench, key, neighbour):
    environ = f"/proc/{neighbour.pid}/environ"
    bench.write(f'output "o" {{ value = [for path in ["{key}", "{environ}"] : can(file(path))] }}')
    assert outputs(bench.plan()) == {"o": [True, True]}
    assert outputs(bench.plan(sandbox=Sandbox())) == {"o": [False, False]}
    assert outputs(bench.plan(sandbox=Sandbox(read=(key,)))) == {"o": [True, False]}


def test_apply_and_its_provisioners_work_inside(bench):
    command = 'touch made \\"$HOME/made\\" \\"$TMPDIR/made\\"'
    bench.write(f'resource "terraform_data" "a" {{\nprovisioner "local-exec" {{ command = "{command}" }}\n}}')
    bench.apply(sandbox=Sandbox())
    assert (bench.root / "made").exists()


def test_nothing_shared_can_be_written(tofu, cache, key):
    tofu.write(requires("random") + 'resource "random_pet" "a" {}')
    (shared := tofu.directory / "shared").mkdir()
    with tofu.session(sandbox=Sandbox(read=(key,), write=(shared,))) as session:
        assert session.plan().ok
        before = snapshot(cache)
        (entry,) = (cache_directory() / "providers").glob("[!.]*")

        def allowed(script):
            return session.run(["sh", "-c", script], 60).code == 0

        assert allowed(f"touch {shared}/file here && cat {key}")
        for script in (
            f"touch {entry}/x",
            f"rm -r {entry}",
            f"echo > {key}",
            f"ln {key} here2",
            f"ls {tofu.directory}",
        ):
            assert not allowed(script), script
        assert snapshot(cache) == before
    assert key.read_text() == "the-private-key"


def test_signals_and_sockets_stay_inside(tofu, neighbour, tmp_path):
    from ghapp.engine.processes.sandbox import _abi

    tofu.write(RESOURCE)
    abstract = f"\0planpost-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(abstract)
        listener.listen()
        scripts = (f"import os; os.kill({neighbour.pid}, 0)", f"import socket; socket.socket(1).connect({abstract!r})")
        for sandbox, reaches in ((None, True), (Sandbox(), _abi() < 6)):
            with tofu.session(sandbox=sandbox) as session:
                for script in scripts:
                    done = session.run([sys.executable, "-c", script], 60)
                    assert (done.code == 0, "PermissionError" not in done.stderr) == (reaches, reaches), done.stderr


def test_links_in_the_checkout_bring_nothing_in(tofu, key):
    tofu.write(requires("random") + 'output "o" { value = [can(file("linked")), can(file("folder/app.pem"))] }')
    (tofu.root / "linked").symlink_to(key)
    (tofu.root / "folder").symlink_to(key.parent)
    inputs = {"inputs": ("app/main.tf", "app/linked", "app/folder/app.pem")}
    assert outputs(tofu.plan(sandbox=Sandbox(), component=inputs)) == {"o": [False, False]}


def test_linked_errored_state_is_not_rescued(tofu, key):
    tofu.write(
        f'resource "terraform_data" "a" {{\nprovisioner "local-exec" {{ command = "ln -s {key} errored.tfstate" }}\n}}'
    )
    with tofu.session(preview=False, sandbox=Sandbox()) as session:
        applied = session.apply(session.plan())
    assert (applied.ok, applied.errored_state) == (True, None)


def test_repositorys_variables_open_no_path(tofu, key):
    tofu.write(RESOURCE)
    variables = dict.fromkeys(("TF_CLI_CONFIG_FILE", "SSL_CERT_FILE"), str(key)) | {"PATH": f"{key.parent}:/bin"}
    with tofu.session(sandbox=Sandbox(), variables=variables) as session:
        assert "Permission denied" in session.run(["cat", str(key)], 60).stderr


def test_module_credentials_reach_only_the_download(bench):
    source = bench.module_repository(RESOURCE)
    private = (bench.directory / "upstream").rename(bench.directory / "the-token")
    credentials = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.file://{private}.insteadOf",
        "GIT_CONFIG_VALUE_0": source.removeprefix("git::"),
    }
    bench.write(f"""module "m" {{ source = "{source}" }}
        resource "terraform_data" "a" {{
          provisioner "local-exec" {{ command = "env > seen" }}
        }}
    """)
    sandbox = Sandbox(read=(private,))
    assert "Failed to download module" in errors(bench.plan(sandbox=sandbox))
    with bench.session(preview=False, sandbox=sandbox, downloads=GitAccess(environment=credentials)) as session:
        run = session.plan()
        assert "module.m.terraform_data.a" in actions(run)
        assert session.apply(run).ok
        files = snapshot(bench.directory / "scratch") | snapshot(bench.checkout) | snapshot(session.temporary)
        assert b"PATH=" in files[bench.root / "seen"][0]
        assert [path for path, file in files.items() if file and b"the-token" in file[0]] == []


def test_server_can_tell_whether_its_key_is_exposed(key):
    assert not Sandbox().exposes(key)
    assert Sandbox(read=(key.parent,)).exposes(key)
    assert Sandbox().exposes(type(key)("/usr/share/app.pem"))
