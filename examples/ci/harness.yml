# Copy to .github/workflows/. It probes the agent on each pull request, with no key and no model.
name: harness
# Code scanning lists the alerts of the default branch, and shows a pull request only what it adds to those.
on:
  push:
    branches: [main]
  pull_request:

permissions:
  actions: read
  contents: read
  security-events: write

jobs:
  probe:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # With harnesstrace[probe] among the requirements.
      - run: pip install -r requirements.txt
      # Write and renew the snapshot with the same command and --update, and commit it.
      - name: Fail on a change of behaviour that is not in the snapshot
        run: harnesstrace probe --snapshot agent-snapshot.json --format markdown -- python agent.py >> "$GITHUB_STEP_SUMMARY"
      - name: Provoke the harness
        if: ${{ !cancelled() }}
        run: harnesstrace probe --spans spans -- python agent.py
      - name: Write the reports
        if: ${{ !cancelled() }}
        run: |
          harnesstrace analyze spans --format markdown >> "$GITHUB_STEP_SUMMARY"
          harnesstrace analyze spans --output harness.html
          harnesstrace analyze spans --output harness.sarif
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: harness-report
          path: harness.html
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        with:
          sarif_file: harness.sarif
          category: harnesstrace
      # Make the baseline once, with: harnesstrace analyze spans --output harness-baseline.json
      - name: Fail on a finding that is new, or commoner than it was
        if: ${{ !cancelled() }}
        run: harnesstrace analyze spans --baseline harness-baseline.json
