"""The stated limits on what can be recorded."""

MAX_RECORD_BYTES = 8 * 1024 * 1024
# Room for the ids and defaults that turn the largest record into an event.
MAX_EVENT_BYTES = MAX_RECORD_BYTES + 1024 * 1024
MAX_NAME_CHARS = 512
MAX_JSON_DEPTH = 200
MAX_INTEGER_DIGITS = 4000
