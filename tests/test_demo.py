import shlex

from support.records import trace


def test_demo_tells_the_whole_story_and_its_suggestions_work(cli):
    shown = cli("demo").out
    for part in ("synthetic", "day 7:", "wrong-match-auto, open incident", "Flips", "Try next"):
        assert part in shown
    assert not cli.store.exists()

    cli.write([trace()], "YOUR-TRACES.jsonl")
    for line in shown.partition("Try next")[2].strip().splitlines():
        _, *arguments = shlex.split(line, comments=True)
        cli(*arguments, *["--once"] * (arguments[0] == "consume"))
    assert "day 7:  7,000 trials" in cli("demo").out


def test_demo_never_mixes_with_or_deletes_real_trials(cli):
    cli.feed(trace())
    for options in ([], ["--follow"]):
        assert "must not mix" in cli("demo", "--store", cli.store, *options, status=2).err
    assert cli.outcomes() == {"pending": 1}
