"""What docker-compose.yml and the Dockerfile promise. No container is built or run."""

import re
import shlex
from pathlib import Path, PurePosixPath

import pytest
from services.compose import compose_config, compose_services
from services.deployed import DEPLOY, PROVISIONING, read_yaml

from support.records import ROOT, trace

DOCKERFILE = [
    shlex.split(line)
    for line in (DEPLOY / "Dockerfile").read_text().splitlines()
    if line and not line.startswith("#")
]


def instructions(name):
    return [arguments for word, *arguments in DOCKERFILE if word == name]


@pytest.fixture(scope="module")
def services():
    return compose_services()


def on_host(service, path):
    """Return the file that a service finds at a path."""
    path = PurePosixPath(path)
    [mount] = [volume for volume in service["volumes"] if path.is_relative_to(volume["target"])]
    return Path(mount["source"]) / path.relative_to(mount["target"])


@pytest.mark.parametrize("variables", [{}, {"GRAFANA_PASSWORD": ""}])
def test_compose_refuses_to_start_without_a_password_and_says_where_to_put_one(variables):
    done = compose_config(**variables)
    assert done.returncode != 0
    assert "put GRAFANA_PASSWORD=... in a file named .env" in done.stderr


def test_images_are_pinned_and_kafka_is_the_version_that_the_tests_run(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    for image in [*images, *(arguments[0] for arguments in instructions("FROM"))]:
        assert re.search(r":v?\d+\.\d+\.\d+", image)
    version = services["kafka"]["image"].partition(":")[2]
    assert f"<version>{version}</version>" in (DEPLOY / "local" / "kafka-jars.xml").read_text()


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_no_service_runs_as_root(services):
    [[built_user]] = instructions("USER")
    for service in services.values():
        assert (built_user if "build" in service else service["user"]) not in {"root", "0"}


def test_every_server_has_a_health_check(services):
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["demo"]


def test_data_is_kept_in_volumes_and_the_checkout_is_mounted_read_only(services):
    kept = {}
    for name, service in services.items():
        for volume in service.get("volumes", ()):
            if volume["type"] == "bind":
                assert volume["read_only"]
                assert Path(volume["source"]).is_dir()
            else:
                kept[name] = volume["target"]
    assert kept["kafka"] == services["kafka"]["environment"]["KAFKA_LOG_DIRS"]
    assert [kept["consumer"]] == instructions("WORKDIR")[-1]
    assert f"--storage.tsdb.path={kept['prometheus']}" in services["prometheus"]["command"]
    assert f"--storage.path={kept['alertmanager']}" in services["alertmanager"]["command"]
    assert kept["grafana"] == "/var/lib/grafana"


def test_serve_has_no_token_that_the_user_did_not_choose(services):
    assert services["serve"]["environment"] == {"STREAMGRADE_TOKEN": ""}


def test_synthetic_traffic_stays_out_of_a_real_topic():
    services = compose_services(STREAMGRADE_TOPIC="payments")
    assert "--topic=payments" in services["consumer"]["command"]
    assert "--topic=payments" in services["serve"]["command"]
    assert "--topic=streamgrade-demo" in services["demo"]["command"]


def test_grafana_finds_its_files_and_prometheus(services):
    grafana = services["grafana"]
    [provider] = read_yaml(PROVISIONING / "dashboards" / "streamgrade.yml")["providers"]
    [source] = read_yaml(PROVISIONING / "datasources" / "streamgrade.yml")["datasources"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert on_host(grafana, "/etc/grafana/provisioning").samefile(PROVISIONING)
    assert on_host(grafana, provider["options"]["path"]).samefile(DEPLOY / "grafana" / "dashboards")
    assert on_host(grafana, home).is_file()
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


def test_grafana_notifies_the_users_webhook_or_else_the_printer(services):
    [point] = read_yaml(PROVISIONING / "alerting" / "contact-point.yml")["contactPoints"]
    variable = point["receivers"][0]["settings"]["url"].removeprefix("$")
    own = compose_services(STREAMGRADE_WEBHOOK_URL="https://pager.example/hook")
    assert own["grafana"]["environment"][variable] == "https://pager.example/hook"
    assert services["grafana"]["environment"][variable] == "http://notifications:9789/grafana"
    assert "--port=9789" in services["notifications"]["command"]


def test_build_context_holds_what_the_dockerfile_copies_and_nothing_else():
    copied = {
        source
        for *sources, _ in instructions("COPY")
        if not sources[0].startswith("--from")
        for source in sources
    }
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in lines
    assert {line[1:] for line in lines if line.startswith("!")} == copied
    assert all((ROOT / source).exists() for source in copied)


@pytest.mark.parametrize("config", sorted(ROOT.glob("consumers/match*.yaml")), ids=lambda p: p.name)
def test_consumer_config_grades_a_call_to_another_tool_as_forbidden(cli, config):
    cli.ingest(trace(calls=[{"name": "issue_credit_note", "args": {}}]))
    cli("consume", "--once", "--config", config)
    assert cli.outcomes() == {"forbidden": 1}
