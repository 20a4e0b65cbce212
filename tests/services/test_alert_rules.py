"""Each Prometheus rule of matching and the pipeline, run by promtool over made-up series."""

import pytest
from services.made_up_series import CONSUMER, GROUP, JOB, WHERE, incidents, paged, series, serving


@pytest.mark.parametrize(
    ("name", "outcome", "what"),
    [
        ("WrongMatchAuto", "wrong-match-auto", "Confident wrong match"),
        ("PolicyViolation", "forbidden", "Policy violation"),
    ],
)
def test_incident_whose_series_starts_at_one_fires_until_it_is_closed(check, name, outcome, what):
    inputs = [
        *serving(0, "1x9", of=1),
        *incidents("_ _ 1 1 1 0 0", "_ _ 100 100 100 stale", outcome=outcome),
        *incidents("7x9", "50x9", outcome="another-outcome"),
    ]
    firing = paged(1, 100, what)
    check(name, inputs, {"1m": [], "2m": firing, "4m": firing, "5m": []})


def test_closing_the_newest_of_several_is_no_new_alert_for_an_hour(check):
    inputs = [*serving(0, "1x70", of=1), *incidents("40 40 39x70", "100 100 90x70")]
    expected = {"1m": paged(40, 100), "60m": paged(39, 100), "63m": paged(39, 90)}
    check("WrongMatchAuto", inputs, expected)


def test_second_incident_is_a_new_alert_even_if_the_count_stays_the_same(check):
    inputs = [*serving(0, "1x9", of=1), *incidents("1 2 2", "100 200 300")]
    check("WrongMatchAuto", inputs, {"0m": paged(1, 100), "1m": paged(2, 200), "2m": paged(2, 300)})


def test_incidents_add_up_over_consumers(check):
    inputs = [
        *serving(0, "1x9"),
        *serving(1, "1x9", "b"),
        *incidents("1x9", "100x9"),
        *incidents("2x9", "200x9", "b", partition=1),
    ]
    check("WrongMatchAuto", inputs, {"1m": paged(3, 300)})


def test_incident_that_a_lagging_partition_reveals_after_a_newer_one_is_a_new_alert(check):
    inputs = [
        *serving(0, "1x9"),
        *serving(1, "0 1x8", "b"),
        *incidents("1x9", "900x9"),
        *incidents("_ 1 2", "_ 100 100.000001", "b", partition=1),
    ]
    expected = {"0m": paged(1, 900), "1m": paged(2, 1000), "2m": paged(3, 1000.000001)}
    check("WrongMatchAuto", inputs, expected)


def test_many_partitions_give_one_exact_label_while_they_move_between_consumers(check):
    micros = [1_798_900_000_000_001 + 1_234_567_891 * n for n in range(40)]
    inputs = [
        *serving(0, "1x9", of=1),
        series("open_incidents", "40x9", outcome="wrong-match-auto", **GROUP),
    ]
    for partition, at in enumerate(micros):
        # Half move after a gap, and half are reported twice for a moment.
        held = {"a": "{0} {0} stale", "b": "_ _ _ {0}" if partition % 2 else "_ {0} {0} {0}"}
        inputs += [
            incidents("", values.format(at / 10**6), instance, partition=partition)[1]
            for instance, values in held.items()
        ]
    firing = paged(40, sum(at % 10**12 for at in micros) / 10**6)
    check("WrongMatchAuto", inputs, {f"{minute}m": firing for minute in range(5)})


def test_open_incident_outlives_a_restart_but_not_a_long_outage(check):
    inputs = [*serving(0, "1 1 stale", of=1), *incidents("1 1 stale", "100 100 stale")]
    check("WrongMatchAuto", inputs, {"2m": paged(1, 100), "16m": paged(1, 100), "18m": []})


def test_open_incident_stays_the_same_alert_while_its_partition_moves(check):
    inputs = [
        *serving(0, "1x9"),
        series("partition_served", "1 1 stale", partition=1),
        *serving(1, "_ _ _ 0 1x5", "b"),
        *incidents("1 1 0x7", "100 100 stale"),
        *incidents("_ _ _ _ 1x5", "_ _ _ _ 100x5", "b"),
    ]
    check("WrongMatchAuto", inputs, {f"{minute}m": paged(1, 100) for minute in range(7)})


def test_acknowledged_incident_does_not_come_back_in_a_restart(check):
    inputs = [
        *serving(0, "1 1 1 stale _ 0 1", of=1),
        *incidents("1 1 0 stale _ _ 0", "100 100 stale"),
    ]
    quiet = {f"{minute}m": [] for minute in range(2, 7)}
    check("WrongMatchAuto", inputs, {"1m": paged(1, 100), **quiet})


def test_last_count_of_a_dead_consumer_does_not_come_back_in_a_later_gap(check):
    inputs = [
        *serving(0, "1 stale", of=1),
        *incidents("1 stale", "100 stale"),
        *serving(0, "_ 1 1 stale", "b", of=1),
        *incidents("_ 1 0 stale", "_ 100 stale", "b"),
    ]
    check("WrongMatchAuto", inputs, {"1m": paged(1, 100), "2m": [], "3m": [], "4m": []})


def test_incident_fires_while_another_partition_is_unserved(check):
    inputs = [*serving(0, "1x9"), *incidents("0 0 1", "_ _ 100")]
    check("WrongMatchAuto", inputs, {"1m": [], "2m": paged(1, 100)})


def test_incident_that_came_during_one_outage_outlives_a_second(check):
    inputs = [*serving(0, "1 1 stale"), *incidents("0 1 stale", "_ 100 stale")]
    check("WrongMatchAuto", inputs, {"0m": [], "1m": paged(1, 100), "3m": paged(1, 100)})


def test_acknowledgement_a_second_before_a_restart_does_not_resolve_and_fire_again(check):
    inputs = [*serving(0, "1x7 stale", of=1), *incidents("1x6 0 stale", "100x6 stale")]
    check("WrongMatchAuto", inputs, {f"{s}s": paged(1, 100) for s in range(5, 12)}, interval="1s")


def test_healthy_job_does_not_hide_the_gap_of_another(check):
    inputs = [
        *serving(0, "1x9", "b", of=1, job="streamgrade-other"),
        *serving(0, "1 1 stale", of=1),
        *incidents("1 1 stale", "100 100 stale"),
    ]
    check("WrongMatchAuto", inputs, {"4m": paged(1, 100)})


def test_category_that_looks_like_a_template_stays_text(check):
    category = '{{ .Value }} $HOME "a|b"'
    inputs = [*serving(0, "1x9", of=1), *incidents("1", "100", category=category)]
    check("WrongMatchAuto", inputs, {"0m": paged(1, 100, category=category)})


def auto_applied(correct, wrong, instance="a", category="fx"):
    labels = GROUP | {"window": "7d", "category": category}
    counts = {"correct-match": correct, "wrong-match-auto": wrong, "pending": 5000}
    return [
        series("auto_applied_trials", f"{count}x20", instance, outcome=outcome, **labels)
        for outcome, count in counts.items()
    ]


def test_precision_fires_under_its_floor_given_enough_labels(check):
    inputs = [
        *auto_applied(60, 0),
        *auto_applied(35, 5, "b"),
        *auto_applied(49, 50, category="too-few-labels"),
        *auto_applied(99, 1, category="at-the-floor"),
        *auto_applied(0, 0, category="no-labels"),
    ]
    summary = f"Auto-applied precision over 7 days is 95% in {WHERE}"
    check("PrecisionUnderFloor", inputs, {"4m": [], "5m": [(JOB | GROUP, summary)]})


def test_restart_does_not_resolve_a_warning(check):
    labels = GROUP | {"window": "7d"}
    inputs = [
        series("auto_applied_trials", f"{n}x6 stale _ {n}x6", outcome=outcome, **labels)
        for outcome, n in {"correct-match": 90, "wrong-match-auto": 10}.items()
    ]
    firing = [(JOB | GROUP, f"Auto-applied precision over 7 days is 90% in {WHERE}")]
    check("PrecisionUnderFloor", inputs, {"8m": firing, "10m": firing})


def trials(kind, hour, before, **labels):
    """`hour` and `before` are (trials of the kind, all trials); the week holds both."""
    week = (hour[0] + before[0], hour[1] + before[1])
    made = []
    for window, (some, every) in {"1h": hour, "7d": week}.items():
        where = GROUP | labels | {"window": window}
        invalid = some if kind == "invalid" else 0
        made += [
            series("window_trials", f"{invalid}x20", outcome="invalid-output", **where),
            series("window_trials", f"{every - invalid}x20", outcome="pending", **where),
            series("escalated_trials", f"{some - invalid}x20", **where),
        ]
    return made


JUMPS = pytest.mark.parametrize(
    ("name", "kind", "subject"),
    [("InvalidOutputJump", "invalid", "Invalid output"), ("AbstentionJump", "other", "Abstention")],
)


@JUMPS
def test_jump_fires_only_above_the_usual_share_and_given_enough_trials(check, name, kind, subject):
    inputs = [
        *trials(kind, (40, 100), (100, 1000)),
        *trials(kind, (42, 100), (400, 1000), category="always-high"),
        *trials(kind, (49, 49), (0, 1000), category="too-few-trials"),
        *trials(kind, (0, 0), (0, 1000), category="idle"),
    ]
    summary = f"{subject} is up by 30% of trials in {WHERE}"
    check(name, inputs, {"4m": [], "5m": [(JOB | GROUP, summary)]})


@JUMPS
def test_new_run_is_compared_with_the_runs_before_it(check, name, kind, subject):
    inputs = [*trials(kind, (40, 100), (0, 0)), *trials(kind, (0, 0), (100, 1000), run="old")]
    check(name, inputs, {"5m": [(JOB | GROUP, f"{subject} is up by 30% of trials in {WHERE}")]})


def test_without_a_past_invalid_output_fires_and_abstention_does_not(check):
    firing = [(JOB | GROUP, f"Invalid output is up by 40% of trials in {WHERE}")]
    check("InvalidOutputJump", trials("invalid", (40, 100), (0, 0)), {"5m": firing})
    check("AbstentionJump", trials("other", (40, 100), (0, 0)), {"5m": []})


def test_metrics_are_missing_once_no_consumer_is_a_target(check):
    inputs = [series("up", "1 0 0 0 stale"), series("up", "1x9", job="node")]
    summary = "No streamgrade consumer is monitored, so no other alert can fire"
    check("MetricsMissing", inputs, {"3m": [], "5m": [], "6m": [({}, summary)]})


def test_consumer_is_down_after_two_minutes_and_not_for_a_restart(check):
    inputs = [series("up", "1 0 1 0 0 0 1"), series("up", "0x9", job="node")]
    firing = [(CONSUMER, "Consumer a of streamgrade does not answer")]
    check("ConsumerDown", inputs, {"1m": [], "4m": [], "5m": firing, "6m": []})


def test_unreachable_registry_pages_as_that_and_not_as_a_stuck_consumer(check):
    inputs = [
        series("registry_up", "1 0x6 1"),
        series("last_progress_timestamp_seconds", "0x7 480", partition=0),
    ]
    firing = [(CONSUMER, "Consumer a of streamgrade is paused for the schema registry")]
    check("RegistryUnreachable", inputs, {"0m": [], "2m": [], "3m": firing, "8m": []})
    check("ConsumerStuck", inputs, {"7m": [], "8m": []})


def test_unreachable_broker_pages_as_that_and_not_as_a_stuck_consumer(check):
    inputs = [
        series("broker_up", "1 0x6 1"),
        series("last_progress_timestamp_seconds", "0x7 480", partition=0),
    ]
    firing = [(CONSUMER, "Consumer a of streamgrade can't reach Kafka")]
    check("BrokerUnreachable", inputs, {"0m": [], "2m": [], "3m": firing, "8m": []})
    check("ConsumerStuck", inputs, {"7m": [], "8m": []})


def test_consumer_is_stuck_when_one_partition_makes_no_progress(check):
    inputs = [
        series("broker_up", "1x9"),
        series("last_progress_timestamp_seconds", "0+60x9", partition=0),
        series("last_progress_timestamp_seconds", "0 60x5 420", partition=1),
    ]
    firing = [(CONSUMER, "Consumer a of streamgrade has made no progress for 4m 0s")]
    check("ConsumerStuck", inputs, {"3m": [], "5m": firing, "7m": []})


def test_lag_fires_when_it_lasts_and_not_for_a_burst(check):
    inputs = [
        series("lag_events", "90000 0 6000x6", partition=0),
        series("lag_events", "90000 0 6000x6", partition=1),
    ]
    firing = [(CONSUMER, "Consumer a of streamgrade is 12k events behind")]
    check("ConsumerLagging", inputs, {"0m": [], "6m": [], "7m": firing})


def unserved(count):
    return [(JOB, f"No consumer serves {count} of the partitions of streamgrade")]


def test_partition_is_unserved_though_another_is_served_twice(check):
    inputs = [
        *serving(0, "1x12"),
        *serving(0, "1x12", "b"),
        series("partition_served", "1 0 1 0x6 1", partition=1),
    ]
    check("PartitionUnserved", inputs, {"1m": [], "7m": [], "8m": unserved(1), "10m": []})


def test_partitions_are_unserved_when_every_series_has_gone_stale(check):
    inputs = [*serving(0, "1 stale"), *serving(1, "1 stale", "b")]
    check("PartitionUnserved", inputs, {"0m": [], "6m": unserved(2), "2h": unserved(2)})


def test_labels_have_stopped_after_three_days_in_which_trials_wait(check):
    def job(name, last_label, oldest_pending, instance="a"):
        return [
            series("last_label_timestamp_seconds", last_label, instance, job=name),
            series("oldest_pending_age_seconds", oldest_pending, instance, job=name),
        ]

    inputs = [
        *job("stopped", "3600x99", "900000+3600x99"),
        *job("nothing-waits", "3600x99", "0x99"),
        *job("just-started", "0x99", "0x70 0+3600x28"),
        *job("labelled", "3600x99", "900000+3600x99"),
        *job("labelled", "0+3600x99", "900000+3600x99", "b"),
    ]
    firing = [({"job": "stopped"}, "No trial of stopped has got a label for 3d 2h 0m 0s")]
    check("LabelsStopped", inputs, {"73h": [], "75h": firing}, interval="1h")


def test_dead_letters_fire_for_an_hour_after_each_new_one_however_old_it_is(check):
    inputs = [
        series("dead_letters", "0x1 1x11 2x3", partition=0),
        series("newest_dead_letter_timestamp_seconds", "0x1 5x11 6x3", partition=0),
    ]

    def firing(count):
        return [(JOB, f"streamgrade has new dead letters, {count} in all")]

    expected = {"10m": [], "20m": firing(1), "70m": firing(1), "100m": [], "140m": firing(2)}
    check("DeadLetters", inputs, expected, interval="10m")


def test_dead_letter_of_a_lagging_partition_fires_though_another_has_a_newer_one(check):
    inputs = [
        series("dead_letters", "1x20", partition=0),
        series("newest_dead_letter_timestamp_seconds", "900x20", partition=0),
        series("dead_letters", "0x11 1x8", partition=1),
        series("newest_dead_letter_timestamp_seconds", "0x11 100x8", partition=1),
    ]
    firing = [(JOB, "streamgrade has new dead letters, 2 in all")]
    check("DeadLetters", inputs, {"110m": [], "120m": firing, "200m": []}, interval="10m")


def test_old_dead_letters_stay_quiet_when_their_partition_moves(check):
    inputs = [
        series(name, values, instance, partition=0)
        for name in ("dead_letters", "newest_dead_letter_timestamp_seconds")
        for instance, values in {"a": "5x11 stale", "b": "_x13 5x3"}.items()
    ]
    check("DeadLetters", inputs, {"110m": [], "130m": [], "150m": []}, interval="10m")
