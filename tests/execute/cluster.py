"""A real kube-apiserver and etcd on loopback. With no controllers, a test sets each object's status itself."""

import json
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import tools


class Cluster:
    def __init__(self, directory):
        self.kubeconfig = directory / "kubeconfig"
        self.environment = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(directory / "cache")}

    def kubectl(self, *arguments, document=None, check=True):
        command = [tools.program("kubernetes-client", "kubectl"), *arguments]
        done = subprocess.run(command, env=self.environment, input=json.dumps(document), capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def set_status(self, resource, status):
        self.kubectl("patch", resource, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))


def _free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _start(running, log, program, options):
    command = [program, *(f"--{name}={value}" for name, value in options.items())]
    process = running.enter_context(subprocess.Popen(command, stdout=log, stderr=log, env={}))
    running.callback(process.kill)
    return process


def _credentials(directory, port):
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    (directory / "account.key").write_bytes(key.private_bytes(*form))
    token = secrets.token_hex(16)
    (directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(directory / "apiserver.crt")}
    kubeconfig = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
    }
    (directory / "kubeconfig").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **kubeconfig}))


@contextmanager
def running_cluster(directory):
    client, peer, port = _free_ports(3)
    etcd, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    _credentials(directory, port)
    store = {
        "data-dir": directory / "etcd",
        **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), etcd),
        **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peers),
        "initial-cluster": f"default={peers}",
    }
    api = {
        "etcd-servers": etcd,
        **dict.fromkeys(("bind-address", "advertise-address"), "127.0.0.1"),
        "secure-port": port,
        "cert-dir": directory,
        "token-auth-file": directory / "tokens.csv",
        **dict.fromkeys(("service-account-key-file", "service-account-signing-key-file"), directory / "account.key"),
        "service-account-issuer": f"https://127.0.0.1:{port}",
        "service-cluster-ip-range": "10.0.0.0/24",
        "endpoint-reconciler-type": "none",
    }
    cluster = Cluster(directory)
    with ExitStack() as running:
        log = running.enter_context((directory / "log").open("w"))
        _start(running, log, tools.program("etcd"), store)
        server = _start(running, log, tools.program("kubernetes-server", "kube-apiserver"), api)
        while cluster.kubectl("get", "--raw=/api/v1/namespaces/default", check=False).returncode:
            assert server.poll() is None, (directory / "log").read_text()
            time.sleep(1)
        yield cluster
