"""Posts each revision of an alarm to a URL, as JSON."""

import base64
import json
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import quote, unquote_to_bytes

from fusenode.core.urls import Url
from fusenode.events.delivery.receiver import TIMEOUT_S, Receiver, RejectedError, tls_context
from fusenode.events.rules.alarm import Alarm

# These concern one message. Any other failure may be mended, as by correcting a token.
_REJECTIONS = (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
_URL_PUNCTUATION = "%/?=&:+,;@!$'()*[]"


class Webhook(Receiver):
    """The arguments are the keys of [webhook]. It follows no redirect, which could leak a token."""

    name = "webhook"

    def __init__(self, url: str, headers: Mapping[str, str], ca_file: str | None = None) -> None:
        parts = Url.parse_web(url)
        self._place = parts.host + parts.port
        self._target = "/" + quote(parts.rest.partition("#")[0], _URL_PUNCTUATION).removeprefix("/")
        self._headers = {"Content-Type": "application/json", "User-Agent": "fusenode", **headers}
        if parts.login:
            login = unquote_to_bytes(parts.login if ":" in parts.login else f"{parts.login}:")
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        self._connection = (
            partial(HTTPSConnection, context=tls_context(ca_file))
            if parts.scheme == "https://"
            else partial(HTTPConnection)
        )

    def send(self, alarm: Alarm, snapshot: bytes | None) -> None:
        headers = self._headers | {"Idempotency-Key": f"{alarm['id']}/{alarm['revision']}"}
        with closing(self._connection(self._place, timeout=TIMEOUT_S)) as connection:
            connection.request("POST", self._target, json.dumps(alarm).encode(), headers)
            status = connection.getresponse().status
        answer = f"{self._place} answers with the HTTP status {status}"
        if status in _REJECTIONS:
            raise RejectedError(answer)
        if status // 100 != 2:
            raise ConnectionError(answer)
