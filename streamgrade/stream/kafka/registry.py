"""A schema registry, through Confluent's REST API. No message quotes a login."""

import base64
import json
import ssl
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import HTTPSHandler, Request, build_opener

from streamgrade.errors import StreamgradeError
from streamgrade.loopback import ProxyForOthers
from streamgrade.stream.kafka.clients import BrokerDownError
from streamgrade.stream.kafka.settings import KafkaSettings

TIMEOUT_SECONDS = 5
_MAX_ANSWER_BYTES = 16 * 1024 * 1024
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
# No such subject, version or schema.
_ABSENT = (40401, 40402, 40403)
_REFUSALS = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


class RegistryDownError(BrokerDownError):
    """The registry gave no verdict, so nothing may be concluded about a message."""


class Registry:
    def __init__(self, settings: KafkaSettings) -> None:
        self._urls = list(settings.schema_registry_url)
        self._authorization = _authorization(settings)
        self._opener = build_opener(HTTPSHandler(context=_tls(settings)), ProxyForOthers)

    def schema(self, path: str) -> dict[str, Any] | None:
        """Return the entry at a path, or None if the registry says that it has none."""
        return self._ask(path, wanted="schema")

    def version(self, subject: str, version: object) -> dict[str, Any] | None:
        return self.schema(f"subjects/{quote(subject, '')}/versions/{quote(str(version), '')}")

    def id_of(self, subject: str, schema_text: str) -> int:
        """Register the schema unless it is there, so that the right to read is often enough."""
        path, body = f"subjects/{quote(subject, '')}", {"schema": schema_text}
        found = self._ask(path, "id", body) or self._ask(f"{path}/versions", "id", body)
        if found is None:
            raise self._down(f"it has no place for the subject {subject}")
        return int(found["id"])

    def _ask(self, path: str, wanted: str, body: object = None) -> dict[str, Any] | None:
        """Try each address in turn. The one that answers is the first for next time."""
        for _ in self._urls:
            try:
                return self._verdict(path, wanted, body)
            except RegistryDownError as error:
                failure = error
                self._urls.append(self._urls.pop(0))
        raise failure

    def _verdict(self, path: str, wanted: str, body: object) -> dict[str, Any] | None:
        status, answer = self._request(path, body)
        fields = answer if isinstance(answer, dict) else {}
        if status == HTTPStatus.OK and wanted in fields:
            return fields
        # A wrong address gives 404 too, and so does an older registry that is asked for a GUID.
        if status == HTTPStatus.NOT_FOUND and (
            fields.get("error_code") in _ABSENT or self._is_a_registry()
        ):
            return None
        if body and status in _REFUSALS:
            raise StreamgradeError(
                f"The schema registry at {self._urls[0]} refused the schema for {path} "
                f"({str(fields.get('message'))[:300]!r}). Check that subject's versions, mode and "
                "compatibility level."
            )
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise self._down(f"HTTP {status}: the login is refused, or has no right to {path}")
        raise self._down(f"HTTP {status}, and no answer to {path}")

    def _is_a_registry(self) -> bool:
        status, types = self._request("schemas/types", None)
        return status == HTTPStatus.OK and isinstance(types, list) and "AVRO" in types

    def _request(self, path: str, body: object) -> tuple[int, Any]:
        request = Request(
            f"{self._urls[0]}/{path}",
            json.dumps(body).encode() if body else None,
            {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE},
        )
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            try:
                response = self._opener.open(request, timeout=TIMEOUT_SECONDS)
            except HTTPError as error:
                response = error
            with response:
                status, text = response.status, response.read(_MAX_ANSWER_BYTES)
        except (OSError, HTTPException, ValueError) as error:
            raise self._down(str(getattr(error, "reason", error)).strip()[:200]) from None
        try:
            return status, json.loads(text)
        except ValueError:
            return status, None

    def _down(self, cause: str) -> RegistryDownError:
        return RegistryDownError(
            f"Can't use the schema registry at {self._urls[0]} ({cause}). Check that it runs, and "
            "the schema_registry_ keys of the Kafka settings."
        )


def _authorization(settings: KafkaSettings) -> str | None:
    if token := settings.schema_registry_token:
        return f"Bearer {token.get_secret_value().strip()}"
    if password := settings.schema_registry_password:
        login = f"{settings.schema_registry_username}:{password.get_secret_value()}"
        return f"Basic {base64.b64encode(login.encode(errors='surrogateescape')).decode()}"
    return None


def _tls(settings: KafkaSettings) -> ssl.SSLContext:
    password = settings.schema_registry_key_password
    try:
        context = ssl.create_default_context(cafile=settings.schema_registry_cafile)
        if settings.schema_registry_certfile:
            # With no password at all, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(
                settings.schema_registry_certfile,
                settings.schema_registry_keyfile,
                password.get_secret_value() if password else "",
            )
    except OSError as error:
        raise StreamgradeError(
            f"Kafka settings: can't load the schema registry's certificates ({error}). They must "
            "be PEM files, and an encrypted key needs schema_registry_key_password."
        ) from None
    return context
