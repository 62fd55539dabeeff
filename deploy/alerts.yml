# Prometheus rules for Plimsoll's /metrics. docs/runbooks.md says what to do about each alert.
#
# Links use the external label plimsoll_url. If that is not set, they use the address that was scraped.

groups:
  - name: plimsoll
    rules:
      # Leaves out new jobs and nodes during their two-minute grace period, and nodes that could not be checked.
      - record: plimsoll:coverage_gap_nodes
        expr: plimsoll_coverage_missing_nodes - plimsoll_coverage_starting_nodes - plimsoll_coverage_doubtful_nodes

      - alert: SystemJobMissing
        expr: plimsoll:coverage_gap_nodes{type="system"} > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} is missing from {{ $value }} node(s)"
          # A job ID has no spaces, so urlquery also escapes it correctly as a path segment.
          dashboard: &job >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /coverage/{{ urlquery $labels.namespace }}/{{ urlquery $labels.nomad_job }}?region={{ urlquery $labels.region }}

      # A task in a crash loop is never missing for long enough to fire SystemJobMissing.
      - alert: SystemJobFlapping
        expr: changes(plimsoll:coverage_gap_nodes{type="system"}[15m]) >= 6
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} keeps stopping and starting again"
          dashboard: *job

      - alert: SystemJobRunsNowhere
        expr: plimsoll_coverage_expected_nodes{type="system"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} has no node to run on"
          dashboard: *job

      # A stopped job has no series, so without this alert the ones above would resolve silently.
      - alert: SystemJobGone
        expr: >-
          (plimsoll_coverage_expected_nodes{type="system"} offset 30m unless plimsoll_coverage_expected_nodes)
          and on (instance, region) plimsoll_mirror_complete == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} has been stopped or purged"
          dashboard: *job

      - alert: SystemJobAtRisk
        expr: plimsoll_coverage_at_risk_nodes{type="system"} > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} could not be placed again on {{ $value }} node(s) if it stopped"
          dashboard: *job

      - alert: SystemJobOutdated
        expr: plimsoll_coverage_outdated_nodes{type="system"} > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} runs an old version on {{ $value }} node(s)"
          dashboard: *job

      - alert: SystemJobUnjudged
        expr: plimsoll_coverage_doubtful_nodes{type="system"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} may be missing from {{ $value }} node(s)"
          dashboard: *job

      # Looks back one hour, because the next launch replaces the failed one in the metrics.
      - alert: SysbatchJobFailed
        expr: max_over_time(plimsoll_coverage_missing_nodes_by_reason{type="sysbatch", reason="failed"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} has failed on {{ $value }} node(s)"
          dashboard: *job

      # A server that may register the job restores it within a minute.
      - alert: JobLeftPinned
        expr: plimsoll_leftover_pins > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A start-first move has left {{ $value }} job(s) pinned; run plimsoll recover"
          dashboard: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /?region={{ urlquery $labels.region }}

      # While this fires, the other alerts may miss real problems.
      - alert: PlimsollBlind
        expr: >-
          plimsoll_mirror_current == 0 or plimsoll_mirror_complete == 0 or plimsoll_mirror_age_seconds > 120
          or plimsoll_coverage_omitted_jobs > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Plimsoll's cluster data is out of date or incomplete
          dashboard: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /coverage?region={{ urlquery $labels.region }}

      - alert: PlimsollAbsent
        expr: absent(plimsoll_mirror_current)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus is not scraping any Plimsoll server
