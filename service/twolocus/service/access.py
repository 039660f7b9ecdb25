"""Who is calling: the name of an API key or, without keys, whoever is on this machine."""

import hashlib
import ipaddress
import re

from starlette.datastructures import Headers

from twolocus.workers.errors import RefusalError, StartError
from twolocus.workers.settings import Settings

LOCAL_OWNER = "local"


class UnauthorizedError(RefusalError):
    status, code = 401, "unauthorized"


class ForbiddenError(RefusalError):
    status, code = 403, "forbidden"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Access:
    def __init__(self, settings: Settings) -> None:
        # Keys are looked up by their hash, so the time a lookup takes says nothing about them.
        self._owner_of: dict[bytes, str] = {}
        entries = settings.api_keys.get_secret_value().split(",") if settings.api_keys else []
        for number, entry in enumerate(entries, 1):
            if not (found := re.fullmatch(r"([A-Za-z0-9_.-]{1,64}):([!-~]+)", entry.strip())):
                raise StartError(f"Entry {number} of TWOLOCUS_API_KEYS is not name:key.")
            if self._owner_of.setdefault(_digest(found[2]), found[1]) != found[1]:
                raise StartError(f"Entry {number} of TWOLOCUS_API_KEYS gives one key a second name.")

    def require_safe_address(self, host: str) -> None:
        if not self._owner_of and not is_loopback(host):
            raise StartError(
                f"Without TWOLOCUS_API_KEYS anyone on the network could use {host}. Set keys, or use loopback."
            )

    def refuse_web_pages(self, headers: Headers) -> None:
        """Without keys, stop pages in the user's browser: by Origin, and by Host against DNS rebinding."""
        if self._owner_of:
            return
        host = headers.get("host", "localhost")
        if not is_loopback(re.sub(r":\d+$", "", host).strip("[]").lower()):
            raise ForbiddenError(
                "Without API keys, this service answers only to localhost and loopback addresses."
            )
        embedded = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        embedded &= headers.get("sec-fetch-dest") != "document"
        if embedded or headers.get("origin", f"http://{host}") != f"http://{host}":
            raise ForbiddenError("Without API keys, this service takes no requests from other sites' pages.")

    def owner(self, headers: Headers) -> str:
        if not self._owner_of:
            return LOCAL_OWNER
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or (owner := self._owner_of.get(_digest(key.strip()))) is None:
            raise UnauthorizedError("Send a valid API key, as Authorization: Bearer KEY.")
        return owner


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
