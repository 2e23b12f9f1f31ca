import base64
import hashlib
import http.server
import json
import os
import ssl
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from ghapp.engine.cache import prune
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.engine.providers import lockfile
from ghapp.engine.providers.lockfile import Locked
from ghapp.engine.providers.store import Store
from tests.engine.bench import actions, address, errors, offer, package, requires, snapshot

RANDOM = address("random")
PET = 'resource "random_pet" "a" {}\n'
WRONG = "h1:" + base64.b64encode(bytes(32)).decode()


@pytest.fixture
def installs(monkeypatch, cache):
    """Lists each time that the engine is asked to install a package into the (empty) store."""
    calls, install = [], Store._install
    monkeypatch.setattr(Store, "_install", lambda *given, **named: calls.append(given[2]) or install(*given, **named))
    return calls


def use_mirror(bench, *versions, packed=False):
    mirror = bench.directory / "mirror"
    for version in versions:
        if packed:
            (mirror / RANDOM).mkdir(parents=True, exist_ok=True)
            name = f"terraform-provider-random_{version}_{package('random').name}.zip"
            with zipfile.ZipFile(mirror / RANDOM / name, "w") as archive:
                archive.write(program := next(package("random").iterdir()), program.name)
        else:
            offer(mirror, RANDOM, version, package("random"))
    config = bench.directory / "own.tfrc"
    config.write_text(f'provider_installation {{\n  filesystem_mirror {{\n    path = "{mirror}"\n  }}\n}}\n')
    bench.environment["TF_CLI_CONFIG_FILE"] = str(config)
    return mirror


def stored(cache):
    return sorted((cache / "providers").glob("[!.]*"))


def versions(bench, **options):
    with bench.session(**options) as session:
        run = session.plan()
        assert run.ok, run.diagnostics
        return session.toolchain().providers


def test_each_version_is_installed_once_and_left_read_only(bench, cache, installs):
    use_mirror(bench, "3.9.0", packed=True)
    bench.write(requires("random") + PET)
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: bench.plan(sandbox=Sandbox()), range(3)))
    assert [actions(run) for run in runs] == [{"random_pet.a": "create"}] * 3
    assert installs == [RANDOM]
    (entry,) = stored(cache)
    (program,) = entry.rglob("terraform-provider-random*")
    assert program.stat().st_mode & 0o222 == 0


def test_provider_named_only_by_a_resource_type_is_stored(bench, cache):
    bench.write(PET)
    registry = "registry.opentofu.org" if bench.engine.name == "opentofu" else "registry.terraform.io"
    assert versions(bench) == {f"{registry}/hashicorp/random": "3.9.0"}
    assert len(stored(cache)) == 1


@pytest.mark.parametrize(
    "locked", [Locked("3.9.0", frozenset([WRONG])), Locked("3.9.0", frozenset(["zh:" + "0" * 64]))]
)
def test_wrong_checksum_fails_as_with_the_plain_engine(bench, locked, monkeypatch):
    monkeypatch.setenv("PLANPOST_RELAY_THRESHOLD_MB", "0")
    use_mirror(bench, "3.9.0", packed=True)
    bench.write(requires("random") + PET)
    assert bench.plan(relay=True).ok
    lockfile.write(bench.root, {RANDOM: locked})
    assert "checksums" in errors(bench.plan(relay=True))


def test_locked_version_that_the_code_forbids_fails(bench, monkeypatch):
    monkeypatch.setenv("PLANPOST_RELAY_THRESHOLD_MB", "0")
    bench.write({"app/main.tf": 'module "m" { source = "../m" }', "m/main.tf": requires("random", version="< 3") + PET})
    lockfile.write(bench.root, {RANDOM: Locked("3.9.0")})
    assert "does not match configured version constraint" in errors(bench.plan(relay=True)).replace("\n", " ")


def test_lock_file_from_another_platform_is_verified_once(bench, installs):
    mirror = use_mirror(bench, "3.9.0", packed=True)
    archive = "zh:" + hashlib.sha256(next((mirror / RANDOM).iterdir()).read_bytes()).hexdigest()
    bench.write(requires("random") + PET)
    lockfile.write(bench.root, {RANDOM: Locked("3.9.0", frozenset([WRONG, archive])), address("tls"): Locked("4.3.0")})
    before = snapshot(bench.checkout)
    assert versions(bench) == {RANDOM: "3.9.0"}
    assert snapshot(bench.checkout) == before
    asked = len(installs)
    bench.apply()
    assert len(installs) == asked
    assert (bench.root / lockfile.NAME).read_bytes() == before[bench.root / lockfile.NAME][0]


def test_apply_uses_the_pinned_version_when_a_newer_one_appears(bench):
    use_mirror(bench, "3.9.0")
    bench.write(requires("random", version="~> 3.0") + PET)
    approved = versions(bench)
    use_mirror(bench, "3.10.0", "4.0.0")
    assert versions(bench) == {RANDOM: "3.10.0"}
    assert versions(bench, preview=False, providers=approved) == approved == {RANDOM: "3.9.0"}


def test_changed_package_in_a_mirror_is_checked_again(tofu):
    mirror = use_mirror(tofu, "3.9.0")
    tofu.write(requires("random") + PET)
    tofu.apply()
    (next((mirror / RANDOM / "3.9.0").iterdir()) / "extra").write_text("changed")
    assert "checksums" in errors(tofu.plan())


def test_repositorys_own_plugins_never_reach_the_store(bench, cache):
    home = bench.directory / "home"
    offer(home / ".terraform.d/plugins", RANDOM, "3.9.0", package("random"))
    bench.environment["HOME"] = str(home)
    del bench.environment["TF_CLI_CONFIG_FILE"]
    # A provider on disk is never looked for in its registry, so nothing here reaches the network.
    bench.write(requires("random") + PET)
    assert versions(bench, sandbox=Sandbox()) == {RANDOM: "3.9.0"}
    before = snapshot(cache / "providers")
    offer(bench.root / "terraform.d/plugins", RANDOM, "9.0.0", package("random"))
    assert versions(bench, sandbox=Sandbox()) == {RANDOM: "9.0.0"}
    assert snapshot(cache / "providers") == before


def test_repositorys_own_cli_configuration_never_reaches_the_store(tofu, cache):
    tofu.write(requires("random") + PET)
    offer(tofu.checkout / "mirror", RANDOM, "9.0.0", package("random"))
    tofu.write({"own.tfrc": 'provider_installation {\nfilesystem_mirror { path = "../mirror" }\n}'})
    assert versions(tofu, variables={"TF_CLI_CONFIG_FILE": str(tofu.checkout / "own.tfrc")}) == {RANDOM: "9.0.0"}
    assert not stored(cache)


def test_newest_version_is_asked_again_later_without_a_second_copy(bench, cache, installs):
    use_mirror(bench, "3.9.0", packed=True)
    bench.write(requires("random") + PET)
    assert bench.plan().ok
    before = snapshot(stored(cache)[0])
    (selection,) = (cache / "selections").glob("[!.]*")
    os.utime(selection, (0, 0))
    assert bench.plan().ok
    assert len(installs) == 2
    assert [snapshot(entry) for entry in stored(cache)] == [before]


def test_package_in_use_is_not_pruned(tofu, cache):
    use_mirror(tofu, "3.9.0", packed=True)
    tofu.write(requires("random") + PET)
    with tofu.session() as session:
        assert session.plan().ok
        assert prune(0) > 20_000_000
        assert session.plan().ok
    assert prune(0) == 0
    assert not stored(cache)
    assert tofu.plan().ok


def test_unknown_provider_gets_the_engines_own_error(bench):
    bench.write(requires("nonesuch"))
    assert "was not found" in errors(bench.plan()).replace("\n", " ")


def test_lock_file_is_read_as_editors_save_it(tmp_path):
    text = (
        '\ufeff# provider "a/b/commented" { version = "1.0.0" }\r\n'
        'provider "a/b/c" {\r\n  version = "1.2.3" // why\r\n  constraints = ">= 1"\r\n'
        '  hashes = [\r\n    "h1:a//b=",\r\n    /* "h1:dropped", */ "zh:00",\r\n  ]\r\n}\r\n'
    )
    (tmp_path / lockfile.NAME).write_text(text, encoding="utf-8")
    assert lockfile.read(tmp_path) == {"a/b/c": Locked("1.2.3", frozenset({"h1:a//b=", "zh:00"}))}


def test_network_mirror_is_downloaded_from_once_inside_the_sandbox(bench, cache):
    mirror = use_mirror(bench, "3.9.0", packed=True)
    archive = next((mirror / RANDOM).iterdir())
    (mirror / RANDOM / "index.json").write_text(json.dumps({"versions": {"3.9.0": {}}}))
    (mirror / RANDOM / "3.9.0.json").write_text(
        json.dumps({"archives": {package("random").name: {"url": archive.name}}})
    )
    certificate, asked = self_signed(bench.directory), []

    class Files(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path.rpartition("/")[2])

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=mirror)) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/"
        (home := bench.directory / "home").mkdir()
        (home / ".terraformrc").write_text(f'provider_installation {{\nnetwork_mirror {{ url = "{url}" }}\n}}')
        del bench.environment["TF_CLI_CONFIG_FILE"]
        bench.environment |= {"HOME": str(home), "SSL_CERT_FILE": str(certificate)}
        bench.write(requires("random") + PET)
        try:
            assert versions(bench, sandbox=Sandbox(read=(certificate,))) == {RANDOM: "3.9.0"}
            os.utime(next((cache / "selections").glob("[!.]*")), (0, 0))
            bench.apply(sandbox=Sandbox(read=(certificate,)))
        finally:
            server.shutdown()
    assert (asked.count("index.json"), asked.count(archive.name)) == (2, 1)


def self_signed(directory):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=mirror"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (directory / "mirror.pem").write_bytes(private + certificate.public_bytes(Encoding.PEM))
    return directory / "mirror.pem"
