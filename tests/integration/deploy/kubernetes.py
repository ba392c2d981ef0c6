"""A Kubernetes API server on loopback. It has no node: a pod starts only if node.py runs it."""

import json
import subprocess
from contextlib import contextmanager

import trustme

from tests.integration.deploy import software
from tests.support.installs import free_port, run, server

ADMIN_TOKEN = "test-admin"
AUDIT_POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}


class Kubernetes:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.admin = self.kubeconfig("admin", ADMIN_TOKEN)

    def kubeconfig(self, user, token):
        cluster = {"server": self.url, "certificate-authority": str(self.folder / "ca.pem")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        (self.folder / user).write_text(json.dumps(config))
        return self.folder / user

    def kubectl(self, *arguments):
        command = [software.kubernetes() / "kubectl", "--namespace", "sparkcrawl", *arguments]
        home = {"KUBECONFIG": str(self.admin), "HOME": str(self.folder)}
        return run(*command, env=home, capture_output=True, text=True).stdout.strip()

    def pods(self, role):
        found = self.kubectl("get", "pods", "--selector", f"spark-role={role}", "--output", "json")
        return json.loads(found)["items"]

    def end_pod(self, name, code):
        container = {"name": "spark-kubernetes-driver", "image": "sparkcrawl", "imageID": ""}
        container |= {
            "ready": False,
            "restartCount": 0,
            "state": {"terminated": {"exitCode": code}},
        }
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}
        self.set_status(name, status)

    def set_status(self, name, status):
        patch = json.dumps({"status": status})
        self.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "--patch", patch)

    def requests(self, account):
        """Each (verb, resource, status) that a service account has asked for."""
        events = map(json.loads, (self.folder / "audit.log").read_text().splitlines())
        return {
            (event["verb"], event["objectRef"]["resource"], event["responseStatus"]["code"])
            for event in events
            if event["user"]["username"].endswith(f":{account}")
            and {"objectRef", "responseStatus"} <= event.keys()
        }

    def is_ready(self):
        try:
            return self.kubectl("get", "--raw", "/readyz") == "ok"
        except subprocess.CalledProcessError:
            return False


@contextmanager
def api_server(folder):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
    (folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))

    cluster, programs, port = Kubernetes(folder), software.kubernetes(), free_port()
    clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    etcd = [
        programs / "etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    api = [
        programs / "kube-apiserver",
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={cluster.port}",
        "--tls-cert-file=cert.pem",
        "--tls-private-key-file=key.pem",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--feature-gates=WatchList=false",  # it needs a newer etcd than conda-forge's
        f"--service-account-issuer={cluster.url}",
        "--service-account-key-file=key.pem",
        "--service-account-signing-key-file=key.pem",
        "--audit-policy-file=audit.json",
        "--audit-log-path=audit.log",
    ]
    with (
        server(etcd, ready=port, log=folder / "etcd.log", cwd=folder),
        server(api, ready=cluster.is_ready, log=folder / "api.log", cwd=folder),
    ):
        yield cluster
