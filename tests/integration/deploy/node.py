"""Does a kubelet's work: runs a pod as its definition says, with buildah, on loopback."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil

from tests.integration.deploy.images import ISOLATION, buildah, buildah_command, container_of

ADDRESS = "127.0.0.1"
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Node(ExitStack):
    """Leaving the block ends and removes every container."""

    def __init__(self, cluster, folder):
        super().__init__()
        self.cluster, self.folder = cluster, folder

    def wait_for(self, kind, *filters, while_):
        """The first such object, which Spark may not have made yet."""
        deadline = time.monotonic() + 180
        while while_() and time.monotonic() < deadline:
            if found := json.loads(self.cluster.kubectl("get", kind, *filters, "-ojson"))["items"]:
                return found[0]
            time.sleep(1)
        raise RuntimeError(f"no {kind} with {filters} was made")

    def start(self, role, while_):
        """The name and process of the first pod in this role. `while_` says if it may yet come."""
        pod = self.wait_for("pods", f"--selector=spark-role={role}", while_=while_)
        name, (container,) = pod["metadata"]["name"], pod["spec"]["containers"]
        folder = self.folder / role
        folder.mkdir(parents=True)

        mounts = self.name_files(folder, self.wait_for("services", while_=while_))
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            source = self.volume(volumes[mount["name"]], pod, folder / mount["name"], while_)
            # buildah would follow the image's link from /var/run to this machine's own /run.
            mounts.append(f"{source}:{mount['mountPath'].replace('/var/run/', '/run/')}")
        options = [f"--volume={mount}" for mount in mounts]
        variables = {
            "KUBERNETES_SERVICE_HOST": ADDRESS,
            "KUBERNETES_SERVICE_PORT": self.cluster.port,
        }
        variables |= {each["name"]: value(each, pod) for each in container["env"]}
        options += [f"--env={key}={text}" for key, text in variables.items()]

        # The user, the working folder and the other variables are the image's.
        root = self.enter_context(container_of(container["image"]))
        entrypoint = json.loads(buildah("inspect", root))["OCIv1"]["config"]["Entrypoint"]
        command = ["run", ISOLATION, *options, root, "--", *entrypoint, *container["args"]]
        with (folder / "log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = psutil.Popen(buildah_command(*command), **streams)
        self.callback(end, process)
        self.cluster.set_status(name, RUNNING)
        return name, process

    def name_files(self, folder, service):
        """In place of the cluster's DNS. No other name can be looked up."""
        name = "{name}.{namespace}.svc".format(**service["metadata"])
        hosts = f"{ADDRESS} localhost {socket.gethostname()} {name}\n"
        write(folder / "etc", {"hosts": hosts, "nsswitch.conf": "passwd: files\nhosts: files\n"})
        return [f"{file}:/etc/{file.name}" for file in (folder / "etc").iterdir()]

    def volume(self, volume, pod, folder, while_):
        match volume:
            case {"hostPath": {"path": path}}:
                return path
            case {"emptyDir": _}:
                folder.mkdir()
                folder.chmod(0o777)
            case {"configMap": {"name": name}}:
                named = f"--field-selector=metadata.name={name}"
                write(folder, self.wait_for("configmaps", named, while_=while_)["data"])
            case {"projected": _}:
                token = self.cluster.kubectl("create", "token", pod["spec"]["serviceAccountName"])
                authority = (self.cluster.folder / "ca.pem").read_text()
                write(folder, {"token": token, "ca.crt": authority})
        return folder

    def logs(self):
        ends = {log.parent.name: log.read_text()[-6000:] for log in self.folder.glob("*/log")}
        return "\n".join(f"--- {role}\n{text}" for role, text in ends.items())


def value(variable, pod):
    if "valueFrom" not in variable:
        return variable.get("value", "")
    fields = {"status.podIP": ADDRESS, "metadata.name": pod["metadata"]["name"]}
    return fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]


def write(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)


def end(process):
    """A chroot has no process namespace, whose end would take the children with it."""
    if process.poll() is None:
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()
