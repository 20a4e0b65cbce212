"""Keeping what is meant for this machine on this machine."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request


def names_this_machine(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    return False


class ProxyForOthers(ProxyHandler):
    """urllib's own sends even a request for 127.0.0.1 to the proxy in the environment."""

    def proxy_open(self, req: Request, proxy: str, type: str) -> Any:
        return None if names_this_machine(req.host) else super().proxy_open(req, proxy, type)
