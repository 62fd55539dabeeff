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
        labels: { severity: critical, component: plimsoll }
        annotations:
          # The reasons are looked up, and are no label, so that a new one does not make a new alert.
          summary: >-
            {{ $labels.namespace }}/{{ $labels.nomad_job }} is missing from {{ $value }} node(s)
            {{- $job := printf "{instance=%q, region=%q, namespace=%q, nomad_job=%q}" $labels.instance $labels.region $labels.namespace $labels.nomad_job }}
            {{- range $index, $series := print "plimsoll_coverage_missing_nodes_by_reason" $job | query | sortByLabel "reason" }}
            {{- if $index }};{{ else }}:{{ end }} {{ with $series.Labels.reason }}
            {{- if match "^(cpu|cores|memory|disk|bandwidth)$" . }}out of {{ . }}
            {{- else if match "^(driver|host_volume|csi|network|device.*|port)$" . }}no usable {{ . | reReplaceAll "_count" "" | reReplaceAll "_" " " }}
            {{- else if match "^(failed|pending)$" . }}allocation {{ . }}
            {{- else }}{{ reReplaceAll "_" " " . }}{{ end }}{{ end }} on {{ $series.Value }}{{ end }}
          # A job ID has no spaces, so urlquery also escapes it correctly as a path segment.
          dashboard: &job >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /coverage/{{ urlquery $labels.namespace }}/{{ urlquery $labels.nomad_job }}?region={{ urlquery $labels.region }}
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#systemjobmissing

      # A task in a crash loop is never missing for long enough to fire SystemJobMissing.
      - alert: SystemJobFlapping
        expr: changes(plimsoll:coverage_gap_nodes{type="system"}[15m]) >= 6
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} keeps stopping and starting again"
          dashboard: *job
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#systemjobflapping

      - alert: SystemJobRunsNowhere
        expr: plimsoll_coverage_expected_nodes{type="system"} == 0
        for: 10m
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} has no node to run on"
          dashboard: *job
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#systemjobrunsnowhere

      # A stopped job has no series, so without this alert the ones above would resolve silently.
      - alert: SystemJobGone
        expr: >-
          (plimsoll_coverage_expected_nodes{type="system"} offset 30m unless plimsoll_coverage_expected_nodes)
          and on (instance, region) plimsoll_mirror_complete == 1
        for: 2m
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} has been stopped or purged"
          dashboard: *job
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#systemjobgone

      - alert: SystemJobAtRisk
        expr: plimsoll_coverage_at_risk_nodes{type="system"} > 0
        for: 1h
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} could not be placed again on {{ $value }} node(s) if it stopped"
          dashboard: *job
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#systemjobatrisk

      - alert: SystemJobOutdated
        expr: plimsoll_coverage_outdated_nodes{type="system"} > 0
        for: 1h
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} runs an old version on {{ $value }} node(s)"
          dashboard: *job
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#systemjoboutdated

      - alert: SystemJobUnjudged
        expr: plimsoll_coverage_doubtful_nodes{type="system"} > 0
        for: 10m
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} may be missing from {{ $value }} node(s)"
          dashboard: *job
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#systemjobunjudged

      # Looks back one hour, because the next launch replaces the failed one in the metrics.
      - alert: SysbatchJobFailed
        expr: max_over_time(plimsoll_coverage_missing_nodes_by_reason{type="sysbatch", reason="failed"}[1h]) > 0
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} has failed on {{ $value }} node(s)"
          dashboard: *job
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#sysbatchjobfailed

      - alert: SysbatchJobSkippedNodes
        expr: plimsoll_coverage_skipped_nodes > 0
        for: 2m
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: "The last launch of {{ $labels.namespace }}/{{ $labels.nomad_job }} has skipped {{ $value }} node(s)"
          dashboard: *job
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#sysbatchjobskippednodes

      # A crash loop runs for a moment after each restart, so this does not wait for an unbroken outage.
      - alert: ServiceDown
        expr: max_over_time(plimsoll_service_down[1m]) > 0
        for: 2m
        labels: { severity: critical, component: plimsoll }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.nomad_job }} is down: a group has no working allocation"
          dashboard: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /jobs/{{ urlquery $labels.namespace }}/{{ urlquery $labels.nomad_job }}?region={{ urlquery $labels.region }}
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#servicedown

      - alert: RunPaused
        expr: plimsoll_runs{state="paused"} > 0
        for: 2m
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: A run is paused, and ends unless somebody resumes it
          dashboard: &runs >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /rebalance/runs?region={{ urlquery $labels.region }}
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#runpaused

      - alert: RunHalted
        expr: time() - plimsoll_run_last_ended_timestamp_seconds{state=~"halted|interrupted"} < 3600
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: A run has ended as {{ $labels.state }}, and has not done all that was planned
          dashboard: *runs
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#runhalted

      - alert: MaintenancePaused
        expr: plimsoll_maintenances{state="paused"} > 0
        for: 10m
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: A drain or a maintenance is paused, and its nodes may be out of service
          dashboard: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /maintenance?region={{ urlquery $labels.region }}
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#maintenancepaused

      # A server that may write nodes lifts the fence within a minute.
      - alert: NodeLeftFenced
        expr: plimsoll_leftover_fenced_nodes > 0
        for: 2m
        labels: { severity: critical, component: plimsoll }
        annotations:
          summary: "A run has left {{ $value }} node(s) fenced (ineligible); run plimsoll recover"
          dashboard: &overview >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /?region={{ urlquery $labels.region }}
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#nodeleftfenced

      # A server that may register the job restores it within a minute.
      - alert: JobLeftPinned
        expr: plimsoll_leftover_pins > 0
        for: 2m
        labels: { severity: critical, component: plimsoll }
        annotations:
          summary: "A start-first move has left {{ $value }} job(s) pinned; run plimsoll recover"
          dashboard: *overview
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#jobleftpinned

      - alert: NotificationsFailing
        expr: plimsoll_notifications_failing == 1
        for: 5m
        labels: { severity: warning, component: plimsoll }
        annotations:
          summary: The last notification to webhook {{ $labels.webhook }} has failed
          dashboard: *overview
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#notificationsfailing

      # While this fires, the other alerts may miss real problems.
      - alert: PlimsollBlind
        expr: >-
          plimsoll_mirror_current == 0 or plimsoll_mirror_complete == 0 or plimsoll_mirror_age_seconds > 120
          or plimsoll_coverage_omitted_jobs > 0
        for: 2m
        labels: { severity: critical, component: plimsoll }
        annotations:
          summary: Plimsoll's cluster data is out of date or incomplete
          dashboard: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /coverage?region={{ urlquery $labels.region }}
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url (print "http://" $labels.instance) -}}
            /help/runbooks#plimsollblind

      - alert: PlimsollAbsent
        expr: absent(plimsoll_mirror_current)
        for: 5m
        labels: { severity: critical, component: plimsoll }
        annotations:
          summary: Prometheus is not scraping any Plimsoll server
          description: Check that its process runs, and read the error on the targets page of Prometheus.
          runbook_url: >-
            {{ or $externalLabels.plimsoll_url "http://localhost:4680" -}}
            /help/runbooks#plimsollabsent
