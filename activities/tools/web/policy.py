"""Where a run may go: the domains of its request, and no private address unless one is named."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self

from yarl import URL

from perdure.contracts import RunRequest
from perdure.errors import ToolError
from perdure.settings import Settings
from perdure.urls import domains, host_of, site_url

_NAT64 = ip_network("64:ff9b::/96")
# Protocol assignments, which Python before 3.11.10 calls global, and Azure's host services.
_PRIVATE_TOO = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


@dataclass(frozen=True)
class Policy:
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    private: tuple[URL, ...] = ()
    """The private hosts that may be opened, each on one port or on all."""

    @classmethod
    def of(cls, request: RunRequest, settings: Settings) -> Self:
        """The policy of a run. One that does not use the web is refused here."""
        if not request.uses_web:
            raise ToolError("This run may not use the web. Work from what it was given.")
        return cls(
            include=domains(request.include_domains, "include_domains"),
            exclude=domains(request.exclude_domains, "exclude_domains"),
            private=tuple(site_url(entry, "PERDURE_FETCH_ALLOW") for entry in settings.fetch_allow),
        )

    def admits(self, url: URL) -> bool:
        """Whether the request's domains let this URL be searched or read."""
        host = f".{host_of(url)}"
        if any(host.endswith(f".{domain}") for domain in self.exclude):
            return False
        return not self.include or any(host.endswith(f".{domain}") for domain in self.include)

    def check(self, url: URL) -> None:
        if not self.admits(url):
            raise ToolError(f"{url.host} is outside the domains of this run. Use another source.")

    def trusts(self, url: URL) -> bool:
        """Whether this URL may lead to a private address."""
        return any(
            host_of(site) == host_of(url) and site.explicit_port in (None, url.port)
            for site in self.private
        )


def is_public(address: str) -> bool:
    """Whether an IP address is on the public internet, however it is wrapped in IPv6."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ip in _NAT64:
            ip = IPv4Address(ip.packed[-4:])
        elif inner := ip.ipv4_mapped or ip.sixtofour:
            ip = inner
        elif ip.is_site_local:
            return False
    special = ip.is_multicast or ip.is_reserved or any(ip in network for network in _PRIVATE_TOO)
    return ip.is_global and not special
