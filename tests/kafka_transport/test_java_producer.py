import subprocess

from support.records import ROOT
from support.services import require


def test_java_example_publishes_events_that_are_graded(cli, kafka):
    require("javac", "install a JDK (apt-get install default-jdk-headless)")

    def run(*command):
        done = subprocess.run(command, cwd=ROOT / "examples/java", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    cli("consume", "--once", *kafka)
    run("mvn", "-q", "package")
    quick_start = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
    producer = ("java", *quick_start, "-cp", "target/dependency/*", "Producer.java", *kafka[1::2])
    assert run(*producer) == "Published 3 events.\n"

    cli("consume", "--once")
    assert cli.outcomes("report", "--run", "java-agent") == {"wrong-match-auto": 1}
    report = cli.json("report")
    assert (report["money_at_risk"]["minor_units"], report["dead_letters"]) == ({"EUR": 125000}, 0)
    assert "Müller" in cli("show", "payment-1042").out
