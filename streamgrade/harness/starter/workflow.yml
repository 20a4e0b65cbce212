name: streamgrade

on:
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      # The smoke subset on pull requests, and the full set every night.
      SUBSET: ${{ github.event_name == 'pull_request' && 'smoke' || 'full' }}
      GATES: ${{ github.event_name == 'pull_request' && 'gates-smoke.yaml' || 'gates.yaml' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install streamgrade
        env:
          SOURCE: ${{ vars.STREAMGRADE_SOURCE }}
        run: |
          pip install "${SOURCE:?Set the repository variable STREAMGRADE_SOURCE to git+URL@COMMIT}"
      # Name your own agent here. One that calls a model also needs its key, from a secret.
      - name: Run the agent
        run: |
          streamgrade run --config streamgrade.yaml --run ci --subset "$SUBSET" \
            --agent agents/careful.py:agent --max-cost-usd 20
      - name: Gate
        run: |
          streamgrade gate --run ci --baseline baseline.json --gates "$GATES" \
            --junit gate.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate
          path: gate.xml
          if-no-files-found: ignore
