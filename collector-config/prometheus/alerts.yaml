# Prometheus rules on the counters of `harnesstrace watch`. Name this file under `rule_files`.
groups:
  - name: harnesstrace
    rules:
      # A counter is born at 1, and `increase` does not see that first finding.
      - record: harnesstrace:findings:increase15m
        expr: |
          sum by (service, version, criterion, severity) (
            (harnesstrace_findings_total unless last_over_time(harnesstrace_findings_total[1d] offset 15m))
            or increase(harnesstrace_findings_total[15m])
          )

      - alert: HarnessDefect
        expr: harnesstrace:findings:increase15m{severity="high"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} {{ $labels.version }} fails {{ $labels.criterion }}"
          description: "Look for spans named `finding {{ $labels.criterion }}`, or run `harnesstrace explain {{ $labels.criterion }}`."

      - alert: ManyDefectiveRuns
        expr: |
          sum by (service, version) (increase(harnesstrace_defective_runs_total[30m]))
            / (sum by (service, version) (increase(harnesstrace_runs_total[30m])) >= 20) > 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Over a tenth of the runs of {{ $labels.service }} {{ $labels.version }} have a harness defect"

      - alert: RunsNotScored
        expr: |
          sum by (service, version) (increase(harnesstrace_runs_total[1h])) >= 20
            and sum by (service, version) (increase(harnesstrace_scored_runs_total[1h])) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No run of {{ $labels.service }} {{ $labels.version }} has a score, so no finding means nothing"

      - alert: WatchGone
        expr: |
          sum by (service) (last_over_time(harnesstrace_runs_total[1h])) unless sum by (service) (harnesstrace_runs_total)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No `harnesstrace watch` reports on {{ $labels.service }}"
