"""Making kafka-python clients: without leaks, and with failures that name their cause."""

import logging
import re
from collections.abc import Callable
from typing import Any

import kafka
from kafka import errors
from kafka.net.compat import KafkaNetClient

from streamgrade.errors import StreamgradeError
from streamgrade.stream.kafka.settings import KafkaSettings
from streamgrade.stream.kafka.target import Target

_CONNECT_MS = 4000
_ANSWERED = re.compile(r"node_id=bootstrap\S* broker_version=\(")
_REFUSALS = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.AuthorizationError,
)


class BrokerDownError(StreamgradeError):
    """Waiting may help."""


def _is_refusal(error: BaseException | None) -> bool:
    return isinstance(error, _REFUSALS) or "CERTIFICATE_VERIFY_FAILED" in str(error)


class _LogGuard(logging.Filter):
    """kafka-python's debug lines hold passwords and whole payments, so none is let through.

    It also says only in its log why a connection failed.
    """

    last_failure: BaseException | None = None
    # Connections that a broker answered and then closed before they were ready.
    hang_ups = 0

    def filter(self, record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Bootstrap connection"):
            for value in record.args or ():
                # The last attempt is cut short by the time-out, which would hide a refusal.
                if isinstance(value, BaseException) and not _is_refusal(self.last_failure):
                    self.last_failure = value
        elif record.msg == "%s: Connection lost: %s" and _ANSWERED.search(record.getMessage()):
            self.hang_ups += 1
        return record.levelno > logging.DEBUG


_guard = _LogGuard()
for _name in list(logging.root.manager.loggerDict):
    if _name.partition(".")[0] == kafka.__name__:
        logging.getLogger(_name).addFilter(_guard)


def connect(
    client_class: Callable[..., Any], target: Target, settings: KafkaSettings, **options: Any
) -> Any:
    networks = []

    def network(**config: Any) -> Any:
        networks.append(KafkaNetClient(**config))
        return networks[-1]

    _guard.last_failure, _guard.hang_ups = None, 0
    try:
        return client_class(
            bootstrap_servers=target.hosts.split(","),
            client_id="streamgrade",
            bootstrap_timeout_ms=_CONNECT_MS,
            reconnect_backoff_max_ms=1000,
            kafka_client=network,
            **settings.connection(),
            **options,
        )
    except (errors.KafkaError, OSError) as error:
        # A constructor that fails leaves its thread running, once for each retry of an outage.
        for abandoned in networks:
            abandoned.close()
        cause = _guard.last_failure or error
        # A broker closes straight after refusing a login, and kafka-python often sees only that.
        if "SASL" in settings.security_protocol and _guard.hang_ups >= 3 and not _is_refusal(cause):
            cause = errors.SaslAuthenticationFailedError("Authentication failed: it hung up")
        raise explained(cause, target) from None


def explained(error: BaseException, target: Target) -> StreamgradeError:
    """Return BrokerDownError, unless the settings are at fault."""
    cause = str(error) or type(error).__name__
    if _is_refusal(error):
        return StreamgradeError(
            f"Kafka at {target.hosts} refused the connection, or is not trusted ({cause}). Check "
            "the login, the certificates and the access rights in the Kafka settings."
        )
    return BrokerDownError(
        f"Can't reach Kafka at {target.hosts} ({cause}). Check that it runs, and that the address, "
        "security_protocol and any login are right."
    )
