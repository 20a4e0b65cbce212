"""What a team is likely to tune. After a change, run `make monitoring`."""

# In Grafana: the contact point to notify, the Prometheus data source, and the folder.
CONTACT_POINT = "streamgrade"
DATASOURCE_UID = "streamgrade-prometheus"
FOLDER = "streamgrade"

# The Prometheus jobs that scrape consumers, as a regular expression. One job is one topic.
JOBS = "streamgrade.*"

# Where a person who is paged reaches `streamgrade serve`. Incident alerts link there.
PAGES_URL = "http://127.0.0.1:9787"

# How long an open incident's alert outlives a gap in the metrics.
INCIDENT_HOLD_MINUTES = 15

PRECISION_FLOOR = 0.99
PRECISION_MIN_LABELS = 100

# For each of an extractor's fields, once its rate rests on this many labelled values.
FIELD_PRECISION_FLOOR = 0.95
FIELD_HALLUCINATION_CEILING = 0.05
FIELD_MIN_LABELS = 100

# A jump is a share of the last hour's trials that is this far above the rest of the week's.
INVALID_OUTPUT_JUMP = 0.05
ABSTENTION_JUMP = 0.2
JUMP_MIN_TRIALS = 50

MAX_LAG_EVENTS = 10_000
MAX_IDLE_SECONDS = 120
# Long enough for a weekend on which nobody labels.
MAX_HOURS_WITHOUT_LABELS = 72
