"""TLS and SASL against a real broker, and secrets that stay out of logs."""

import logging
import subprocess
import sys

import pytest

from streamgrade import Recorder
from support.records import match, trace
from support.services import Broker, require

PASSWORD = "0-very-secret-password"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A broker that takes only SASL over TLS, and the settings that it accepts."""
    folder = tmp_path_factory.mktemp("secured")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subprocess.run(
        [
            require("openssl", "install OpenSSL (apt-get install openssl)"),
            *("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test broker"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
    login = f'username="agent" password="{PASSWORD}" user_agent="{PASSWORD}"'
    settings = {
        "listeners": "SASL_SSL://127.0.0.1:{port}",
        "advertised.listeners": "SASL_SSL://127.0.0.1:{port}",
        "inter.broker.listener.name": "SASL_SSL",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {login};"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
    }
    with Broker(folder / "kafka", settings) as broker:
        yield broker.address, certificate


def config_text(certificate=None, password=PASSWORD):
    return (
        "security_protocol: SASL_SSL\nsasl_plain_username: agent\n"
        + (f"sasl_plain_password: {password}\n" if password else "")
        + (f"ssl_cafile: {certificate}\n" if certificate else "")
    )


def test_file_and_environment_log_in_and_no_secret_is_logged_or_stored(
    cli, secured, monkeypatch, caplog
):
    address, certificate = secured
    caplog.set_level(logging.DEBUG)
    config = cli.config(config_text(certificate))
    said = cli.ingest(trace("file"), options=["--kafka", address, "--kafka-config", config]).err

    monkeypatch.setenv("STREAMGRADE_KAFKA_SASL_PLAIN_PASSWORD", PASSWORD)
    config = cli.config(config_text(certificate, password=None))
    with Recorder("agent", kafka=address, kafka_config=config) as recorder:
        with recorder.trial("recorded") as t:
            t.final = match("INV-confidential")
        assert recorder.flush(60)
    said += cli("consume", "--once", "--kafka", address, "--kafka-config", config).err
    said += cli("consume", "--once").err

    assert cli.json("report")["trials"] == 2
    assert any(record.name.startswith("kafka.") for record in caplog.records)
    for secret in (PASSWORD, "INV-confidential"):
        assert secret not in said + caplog.text
    stored = b"".join(path.read_bytes() for path in cli.store.rglob("*") if path.is_file())
    assert PASSWORD.encode() not in stored


def test_wrong_password_stops_the_consumer_and_is_not_repeated(cli, secured):
    config = cli.config(config_text(secured[1], "wrong-secret"))
    said = cli("consume", "--once", "--kafka", secured[0], "--kafka-config", config, status=2).err
    assert "refused the connection" in said
    assert "Authentication failed" in said
    assert "wrong-secret" not in said


def test_untrusted_certificate_is_refused(cli, secured):
    options = ["--kafka", secured[0], "--kafka-config", cli.config(config_text())]
    said = cli("ingest", cli.write([trace()]), *options, status=2).err
    assert "is not trusted" in said
    assert "certificate verify failed" in said


def test_short_script_delivers_before_python_exits(cli, kafka):
    script = (
        "import sys; from streamgrade import Recorder\n"
        "with Recorder('agent', kafka=sys.argv[1], topic=sys.argv[2]).trial('c'): pass"
    )
    done = subprocess.run([sys.executable, "-c", script, *kafka[1::2]], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    cli("consume", "--once", *kafka)
    assert cli.json("report")["trials"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sasl_plain_password=hunter2\n", "must be YAML"),
        ("sasl_plain_password: [hunter2\n", "must be YAML"),
        ("sasl_plain_password: [hunter2]\n", "sasl_plain_password: Input should be"),
        ("sasl_plain_pasword: hunter2\n", 'did you mean "sasl_plain_password"'),
        ("sasl_plain_password: hunter2\n", "security_protocol is PLAINTEXT"),
        (
            "security.protocol: SASL_SSL\nsasl_plain_password: hunter2\n",
            "needs sasl_plain_username",
        ),
    ],
)
def test_bad_settings_are_explained_without_their_values(cli, text, message):
    options = ["--kafka", "127.0.0.1:1", "--kafka-config", cli.config(text)]
    said = cli("consume", "--once", *options, status=2).err
    assert message in said
    assert "hunter2" not in said
