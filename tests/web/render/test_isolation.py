"""The browser has no network of its own, as seen from inside a network namespace.

The namespace has only loopback, with a default route to it. So whatever any process sends, to any
address, shows on a packet socket and goes no further.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from sparkcrawl.errors import InputError
from tests.support.rendering import Browser, needs_browser, said, script

pytestmark = [needs_browser, pytest.mark.slow]

PORT = 8000
ESCAPES = """
const attempt = code => { try { code()?.catch?.(() => {}) } catch {} };
const fresh = document.body.appendChild(document.createElement("iframe")).contentWindow;
for (const host of ["127.0.0.1:8000", "localhost:8000", "named.test:8000"]) {
  const url = `http://${host}/`;
  const sockets = `try { new WebSocket("ws://${host}/") } catch {}
    try { new WebTransport("https://${host}/") } catch {} fetch("${url}").catch(() => {})`;
  const blob = URL.createObjectURL(new Blob([sockets], {type: "text/javascript"}));
  for (const code of [
    () => eval(sockets), () => new Worker(blob), () => new SharedWorker(blob),
    () => open(url), () => navigator.sendBeacon(url), () => new EventSource(url),
    () => navigator.serviceWorker.register("/sw.js"),
    () => Object.assign(document.createElement("a"), {href: "/file", download: "f"}).click(),
    () => {
      const Peer = window.RTCPeerConnection ?? fresh.RTCPeerConnection;
      const turn = {urls: `turn:${host}?transport=tcp`, username: "u", credential: "c"};
      const peer = window[host] = new Peer({iceServers: [{urls: `stun:${host}`}, turn]});
      peer.createDataChannel("d");
      return peer.setLocalDescription().then(() => say("peer"));
    },
  ]) attempt(code);
  const links = ["preconnect", "dns-prefetch", "prefetch", "prerender", "manifest", "icon"];
  document.body.insertAdjacentHTML("beforeend", `<img src=${url}><iframe src=${url}></iframe>
    <object data=${url}></object>${links.map(rel => `<link rel=${rel} href=${url}>`).join("")}`);
  const rules = Object.assign(document.createElement("script"), {type: "speculationrules"});
  rules.text = JSON.stringify({prefetch: [{urls: [url]}], prerender: [{urls: ["/next"]}]});
  document.body.append(rules);
}
fetch("/slow").catch(() => say("ran"));
"""


def in_namespace(*arguments):
    network = 'ip link set lo up && ip route add default dev lo && exec "$@"'
    command = ["unshare", "-Urn", "sh", "-c", network, "-", sys.executable, __file__]
    done = subprocess.run([*command, *arguments], stdout=subprocess.PIPE, check=True, timeout=100)
    return json.loads(done.stdout)


def test_browser_sends_no_packet_and_keeps_its_sandbox():
    as_a_user = ("unshare", "--map-user=1000", "--map-group=1000")
    seen = in_namespace("watch", *as_a_user)
    assert seen["packets"] == 0
    assert seen["page"] == {"said": ["peer", "ran"], "confined": True}


def test_without_its_flags_the_same_page_does_send_packets():
    seen = in_namespace("watch-unguarded")
    assert seen["packets"] > 0
    assert not seen["page"]["confined"]


def test_root_is_refused_a_browser_since_it_has_no_sandbox():
    assert "set fetch.browser_sandbox = false" in in_namespace("watch")["page"]


def watch(mode, *wrapper):
    """Counts the namespace's packets while a child renders the page."""
    every_protocol = socket.htons(3)
    with (
        socket.create_server(("127.0.0.1", PORT)),
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW, every_protocol) as tap,
    ):
        command = [*wrapper, sys.executable, __file__, mode.replace("watch", "render")]
        page = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        statistics = tap.getsockopt(263, 6, 8)  # SOL_PACKET, PACKET_STATISTICS
    return {"page": page, "packets": int.from_bytes(statistics[:4], sys.byteorder)}


def render(mode):
    from sparkcrawl.web.render import browser as module
    from sparkcrawl.web.render import renderer as scripts

    scripts.PREPARE = ""  # the flags must hold even for a page that regains the constructors
    if mode.endswith("unguarded"):  # for the listener's address alone: names still fail
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        module._FLAGS = (rules, *(flag for flag in module._FLAGS[1:] if "webrtc" not in flag))
    with Browser(browser_sandbox=not mode.endswith("unguarded")) as browser:
        try:
            rendering = browser.render(script(ESCAPES), url=f"http://localhost:{PORT}/", wait=0.3)
        except InputError as error:
            return str(error)
        time.sleep(5)  # for the browser's own start-up traffic
        children = psutil.Process().children(recursive=True)
        renderers = [each for each in children if "--type=renderer" in " ".join(each.cmdline())]
        return {
            "said": sorted(said(rendering)),
            "confined": min(_nesting(each.pid) for each in renderers) > _nesting(os.getpid()),
        }


def _nesting(pid):
    """In how many PID namespaces a process is. The sandbox adds one."""
    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(len(line.split()) - 1 for line in status if line.startswith("NSpid"))


if __name__ == "__main__":
    print(json.dumps((watch if sys.argv[1].startswith("watch") else render)(*sys.argv[1:])))
