"""Machines of our own: network namespaces on one switch, with no way out. They need root."""

import ctypes
import os
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.installs import debian_program, run

_NETWORK_NAMESPACE = 0x40000000


@dataclass
class Machine:
    name: str
    address: str

    @contextmanager
    def entered(self):
        """Sockets, threads and programs that the block starts are on this machine, and stay so."""
        with (
            Path("/proc/thread-self/ns/net").open("rb") as before,
            Path("/run/netns", self.name).open("rb") as there,
        ):
            _enter(there)
            try:
                yield
            finally:
                _enter(before)

    def ip(self, *arguments):
        run("ip", "-netns", self.name, *arguments)

    @contextmanager
    def dropping(self, match):
        """A firewall, which silently drops the incoming packets that an nftables rule matches."""
        nft = ["ip", "netns", "exec", self.name, debian_program("nft", "nftables")]
        chain = f"chain incoming {{ type filter hook input priority 0; {match} drop; }}"
        run(*nft, f"table inet firewall {{ {chain}; }}")
        try:
            yield
        finally:
            run(*nft, "delete table inet firewall")


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _NETWORK_NAMESPACE):
        raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")


@contextmanager
def network(count):
    """So many machines, from 10.0.0.1 on. The first one is also the switch."""
    debian_program("ip", "iproute2")
    machines = [Machine(f"sparkcrawl-{os.getpid()}-{n}", f"10.0.0.{n + 1}") for n in range(count)]
    switch = machines[0]
    with ExitStack() as removal:
        for number, machine in enumerate(machines):
            run("ip", "netns", "add", machine.name)
            removal.callback(run, "ip", "netns", "delete", machine.name)
            if machine is switch:
                switch.ip("link", "add", "eth0", "type", "bridge")
            else:
                cable = ["type", "veth", "peer", "eth0", "netns", machine.name]
                switch.ip("link", "add", f"port{number}", "up", "master", "eth0", *cable)
            machine.ip("address", "add", f"{machine.address}/24", "dev", "eth0")
            machine.ip("link", "set", "eth0", "up")
            machine.ip("link", "set", "lo", "up")
        yield machines
