"""TLS, SASL and the like, from a config file and the environment. No message quotes a value."""

import os
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, FilePath, SecretStr, ValidationError, field_validator

from streamgrade.errors import StreamgradeError
from streamgrade.grading.sections import Section

ENVIRONMENT_PREFIX = "STREAMGRADE_KAFKA_"

_URL = re.compile(r"https?://(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?(?:/[\w.~%:-]*)*", re.ASCII)
_REGISTRY_NEEDS = (
    ("username", "password"),
    ("password", "username"),
    ("keyfile", "certfile"),
    ("key_password", "certfile"),
)


class KafkaSettings(Section):
    model_config = ConfigDict(strict=False)

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    sasl_plain_username: str | None = None
    sasl_plain_password: SecretStr | None = None
    ssl_cafile: FilePath | None = None
    ssl_certfile: FilePath | None = None
    ssl_keyfile: FilePath | None = None
    ssl_password: SecretStr | None = None
    ssl_check_hostname: bool = True
    # How long a killed consumer's partitions wait for a new owner.
    session_timeout_ms: int = Field(15_000, ge=1000)
    # For a topic that does not exist yet. -1 is the cluster's default.
    partitions: int = Field(6, ge=1)
    replication_factor: int = Field(-1, ge=-1)

    # The addresses of one registry, tried in turn.
    schema_registry_url: tuple[str, ...] = ()
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_token: SecretStr | None = None
    schema_registry_cafile: FilePath | None = None
    schema_registry_certfile: FilePath | None = None
    schema_registry_keyfile: FilePath | None = None
    schema_registry_key_password: SecretStr | None = None
    # What is written; both are read. Confluent's, if there is a registry.
    wire_format: Literal["confluent", "single-object"] | None = None
    # One subject for the whole topic would take each kind of event for a break of the last.
    subject_strategy: Literal["topic-record", "record"] = "topic-record"

    @field_validator("schema_registry_url", mode="before")
    @classmethod
    def _split_urls(cls, given: Any) -> list[str]:
        parts = given if isinstance(given, list) else str(given).split(",")
        urls = [str(part).strip().rstrip("/") for part in parts]
        if not all(map(_URL.fullmatch, urls)):
            raise ValueError(
                "expected https://HOST:PORT or http://HOST:PORT. A login goes in "
                "schema_registry_username and schema_registry_password."
            )
        return urls

    @property
    def writes_confluent(self) -> bool:
        return bool(self.schema_registry_url) and self.wire_format != "single-object"

    def connection(self) -> dict[str, Any]:
        """Return the settings that every kafka-python client takes."""
        return {
            name: value.get_secret_value() if isinstance(value, SecretStr) else value
            for name, value in vars(self).items()
            if name.startswith(("security_", "sasl_", "ssl_"))
        }


def load_settings(config_file: str | None) -> KafkaSettings:
    """The environment overrides the file."""
    config_file = config_file or os.environ.get(f"{ENVIRONMENT_PREFIX}CONFIG")
    given = _read_file(Path(config_file)) if config_file else {}
    for name in KafkaSettings.model_fields:
        if value := os.environ.get(ENVIRONMENT_PREFIX + name.upper()):
            given[name] = value
    try:
        settings = KafkaSettings.model_validate(given)
    except ValidationError as error:
        failure = error.errors()[0]
        problem = ": ".join(
            [*map(str, failure["loc"]), failure["msg"].removeprefix("Value error, ")]
        )
        raise StreamgradeError(f"Kafka settings: {problem}") from None

    protocol = settings.security_protocol
    has_login = settings.sasl_plain_username and settings.sasl_plain_password
    if "SASL" in protocol and not has_login:
        raise StreamgradeError(
            f"Kafka settings: {protocol} needs sasl_plain_username and sasl_plain_password."
        )
    # Otherwise payments would travel in the clear while the settings suggest that they don't.
    for kind in ("SSL", "SASL"):
        if kind not in protocol and any(key.startswith(f"{kind.lower()}_") for key in given):
            raise StreamgradeError(
                f"Kafka settings: there are {kind.lower()}_ keys, but security_protocol is "
                f"{protocol}. Set it to one with {kind}, such as SASL_SSL."
            )
    if fault := _registry_problem(settings):
        raise StreamgradeError(f"Kafka settings: {fault}.")
    return settings


def _registry_problem(settings: KafkaSettings) -> str | None:
    prefix, urls = "schema_registry_", settings.schema_registry_url
    given = {k.removeprefix(prefix) for k, v in vars(settings).items() if v and prefix in k}
    if not urls and (given or settings.wire_format == "confluent"):
        return "Confluent's format and the schema_registry_ keys need schema_registry_url"
    for key, needed in _REGISTRY_NEEDS:
        if key in given and needed not in given:
            return f"{prefix}{key} needs {prefix}{needed}"
    if token := settings.schema_registry_token:
        if "password" in given:
            return "give the schema registry a token or a password, not both"
        # Python would quote the token in refusing it as a header.
        if not re.fullmatch(r"\s*[!-~]+\s*", token.get_secret_value()):
            return "schema_registry_token must be one word of ASCII, without `Bearer`"
    if given & {"cafile", "certfile"} and not all(url.startswith("https:") for url in urls):
        return "there are certificates for the schema registry, but its address is not https"
    return None


def _read_file(path: Path) -> dict[str, Any]:
    from streamgrade.events import yamltext

    try:
        # Every value is read as text, so a password such as 007 stays as it was typed.
        given = yamltext.parse(path.read_bytes(), "base") or {}
    except OSError as error:
        raise StreamgradeError(f"Can't read the Kafka config {path}: {error.strerror}.") from None
    except yamltext.BadYamlError:
        given = None
    if not isinstance(given, dict) or not all(
        key.replace(".", "_").isidentifier() for key in given
    ):
        raise StreamgradeError(f"{path} must be YAML, with one `key: value` on each line.")
    return {key.replace(".", "_"): value for key, value in given.items()}
