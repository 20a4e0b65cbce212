"""Sending dead letters in again, once their cause is mended."""

from streamgrade.intake.sinks import Sink
from streamgrade.store.log import Log


def retry_dead_letters(log: Log, sink: Sink) -> int:
    """Resend those that can now be read, and return how many there were."""
    recovered = 0
    for number, letter in log.dead_letters():
        if entry := log.recoverable(letter):
            sink.append([entry])
            log.remove_dead_letter(number)
            recovered += 1
    return recovered
