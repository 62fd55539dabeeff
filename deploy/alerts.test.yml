# Run with: promtool test rules deploy/alerts.test.yml

rule_files: [alerts.yml]

tests:
  - name: a gap fires an alert after its grace period, with a link to the job
    external_labels: { plimsoll_url: "https://plimsoll.example" }
    interval: 1m
    input_series:
      - series: 'plimsoll_coverage_missing_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 1x10
      - series: 'plimsoll_coverage_starting_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 1x2 0x7
      - series: 'plimsoll_coverage_doubtful_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 0x10
    alert_rule_test:
      - { eval_time: 4m, alertname: SystemJobMissing }
      - { eval_time: 10m, alertname: SystemJobFlapping }
      - eval_time: 5m
        alertname: SystemJobMissing
        exp_alerts:
          - exp_labels:
              <<: &job { instance: "plimsoll:4680", region: global, namespace: ops, nomad_job: logs/ship }
              type: system
              severity: critical
            exp_annotations:
              summary: ops/logs/ship is missing from 1 node(s)
              dashboard: https://plimsoll.example/coverage/ops/logs%2Fship?region=global

  - name: a crash loop is detected although each gap is brief
    interval: 1m
    input_series:
      - series: 'plimsoll_coverage_missing_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 0 1 0 1 0 1 0 1
      - series: 'plimsoll_coverage_starting_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 0x7
      - series: 'plimsoll_coverage_doubtful_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 0x7
    alert_rule_test:
      - { eval_time: 7m, alertname: SystemJobMissing }
      - eval_time: 7m
        alertname: SystemJobFlapping
        exp_alerts:
          - exp_labels: &warning { <<: *job, type: system, severity: warning }
            exp_annotations:
              summary: ops/logs/ship keeps stopping and starting again
              dashboard: &page http://plimsoll:4680/coverage/ops/logs%2Fship?region=global

  - name: problems other than a confirmed gap are only warnings
    interval: 1m
    input_series:
      - series: 'plimsoll_coverage_missing_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 2x60
      - series: 'plimsoll_coverage_starting_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 0x60
      - series: 'plimsoll_coverage_doubtful_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 2x60
      - series: 'plimsoll_coverage_expected_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 0x60
      - series: 'plimsoll_coverage_at_risk_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 3x60
      - series: 'plimsoll_coverage_outdated_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 4x60
      - series: 'plimsoll_coverage_missing_nodes_by_reason{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="sysbatch", reason="failed"}'
        values: 5x10 stale
    alert_rule_test:
      - { eval_time: 1h, alertname: SystemJobMissing }
      - { eval_time: 59m, alertname: SystemJobOutdated }
      - eval_time: 1h
        alertname: SystemJobUnjudged
        exp_alerts:
          - exp_labels: *warning
            exp_annotations: { summary: ops/logs/ship may be missing from 2 node(s), dashboard: *page }
      - eval_time: 1h
        alertname: SystemJobRunsNowhere
        exp_alerts:
          - exp_labels: *warning
            exp_annotations: { summary: ops/logs/ship has no node to run on, dashboard: *page }
      - eval_time: 1h
        alertname: SystemJobAtRisk
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              { summary: ops/logs/ship could not be placed again on 3 node(s) if it stopped, dashboard: *page }
      - eval_time: 1h
        alertname: SystemJobOutdated
        exp_alerts:
          - exp_labels: *warning
            exp_annotations: { summary: ops/logs/ship runs an old version on 4 node(s), dashboard: *page }
      - eval_time: 1h
        alertname: SysbatchJobFailed
        exp_alerts:
          - exp_labels: { <<: *job, type: sysbatch, reason: failed, severity: warning }
            exp_annotations: { summary: ops/logs/ship has failed on 5 node(s), dashboard: *page }

  - name: stopping a job fires an alert
    interval: 1m
    input_series:
      - series: 'plimsoll_coverage_expected_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system"}'
        values: 3x39 stale
      - series: 'plimsoll_mirror_complete{instance="plimsoll:4680", region="global"}'
        values: 1x80
    alert_rule_test:
      - { eval_time: 39m, alertname: SystemJobGone }
      - { eval_time: 71m, alertname: SystemJobGone }
      - eval_time: 42m
        alertname: SystemJobGone
        exp_alerts:
          - exp_labels: *warning
            exp_annotations: { summary: ops/logs/ship has been stopped or purged, dashboard: *page }

  - name: stale, incomplete or missing data fires a critical alert
    interval: 1m
    input_series:
      - series: 'plimsoll_mirror_current{instance="plimsoll:4680", region="global"}'
        values: 1 0x2 1x11 stale
      - series: 'plimsoll_mirror_complete{instance="plimsoll:4680", region="global"}'
        values: 1x4 0x2 1x7 stale
      - series: 'plimsoll_mirror_age_seconds{instance="plimsoll:4680", region="global"}'
        values: 5x8 200x2 5x3 stale
    alert_rule_test:
      - { eval_time: 2m, alertname: PlimsollBlind }
      - { eval_time: 4m, alertname: PlimsollBlind }
      - eval_time: 3m
        alertname: PlimsollBlind
        exp_alerts: &blind
          - exp_labels: { instance: "plimsoll:4680", region: global, severity: critical }
            exp_annotations:
              summary: Plimsoll's cluster data is out of date or incomplete
              dashboard: http://plimsoll:4680/coverage?region=global
      - { eval_time: 7m, alertname: PlimsollBlind, exp_alerts: *blind }
      - { eval_time: 11m, alertname: PlimsollBlind, exp_alerts: *blind }
      - { eval_time: 15m, alertname: PlimsollAbsent }
      - eval_time: 21m
        alertname: PlimsollAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Prometheus is not scraping any Plimsoll server }

  - name: a pin fires only if recovery does not restore it
    interval: 1m
    input_series:
      - series: 'plimsoll_leftover_pins{instance="plimsoll:4680", region="global"}'
        values: 0 1 0 2x4 0
    alert_rule_test:
      - { eval_time: 1m, alertname: JobLeftPinned }
      - { eval_time: 4m, alertname: JobLeftPinned }
      - eval_time: 5m
        alertname: JobLeftPinned
        exp_alerts:
          - exp_labels: { instance: "plimsoll:4680", region: global, severity: critical }
            exp_annotations:
              summary: A start-first move has left 2 job(s) pinned; run plimsoll recover
              dashboard: http://plimsoll:4680/?region=global
      - { eval_time: 8m, alertname: JobLeftPinned }
