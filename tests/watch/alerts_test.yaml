rule_files: [../../collector-config/prometheus/alerts.yaml]
tests:
  - name: the first finding alerts, and stops doing so
    interval: 1m
    input_series:
      - series: 'harnesstrace_findings_total{service="s",version="1",criterion="c",severity="high"}'
        values: "_x5 1x60"
      - series: 'harnesstrace_findings_total{service="s",version="1",criterion="d",severity="low"}'
        values: "_x5 1+1x60"
    alert_rule_test:
      - eval_time: 7m
        alertname: HarnessDefect
        exp_alerts:
          - exp_labels: {service: s, version: "1", criterion: c, severity: warning}
            exp_annotations:
              summary: s 1 fails c
              description: Look for spans named `finding c`, or run `harnesstrace explain c`.
      - {eval_time: 30m, alertname: HarnessDefect}
  - name: a restart of watch is no new finding
    interval: 1m
    input_series:
      - series: 'harnesstrace_findings_total{service="s",version="1",criterion="c",severity="high"}'
        values: "1x30 stale _x30 1x30"
    alert_rule_test:
      - {eval_time: 65m, alertname: HarnessDefect}
  - name: rates
    interval: 1m
    input_series:
      - {series: 'harnesstrace_runs_total{service="bad",version="1"}', values: 0+5x90}
      - {series: 'harnesstrace_defective_runs_total{service="bad",version="1"}', values: 0+1x90}
      - {series: 'harnesstrace_scored_runs_total{service="bad",version="1"}', values: 0+5x90}
      - {series: 'harnesstrace_runs_total{service="blind",version="1"}', values: 0+5x90}
      - {series: 'harnesstrace_defective_runs_total{service="blind",version="1"}', values: 0x90}
      - {series: 'harnesstrace_scored_runs_total{service="blind",version="1"}', values: 0x90}
      - {series: 'harnesstrace_runs_total{service="gone",version="1"}', values: 0x40}
    alert_rule_test:
      - eval_time: 70m
        alertname: ManyDefectiveRuns
        exp_alerts:
          - exp_labels: {service: bad, version: "1", severity: critical}
            exp_annotations: {summary: Over a tenth of the runs of bad 1 have a harness defect}
      - eval_time: 70m
        alertname: RunsNotScored
        exp_alerts:
          - exp_labels: {service: blind, version: "1", severity: warning}
            exp_annotations: {summary: "No run of blind 1 has a score, so no finding means nothing"}
      - eval_time: 70m
        alertname: WatchGone
        exp_alerts:
          - exp_labels: {service: gone, severity: warning}
            exp_annotations: {summary: No `harnesstrace watch` reports on gone}
