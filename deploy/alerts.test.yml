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
      - series: 'plimsoll_coverage_missing_nodes_by_reason{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system", reason="memory"}'
        values: 1x10
      - series: 'plimsoll_coverage_missing_nodes_by_reason{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="system", reason="host_volume"}'
        values: 1x10
      - series: 'plimsoll_coverage_missing_nodes_by_reason{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="other", type="system", reason="cpu"}'
        values: 1x10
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
              component: plimsoll
            exp_annotations:
              summary: "ops/logs/ship is missing from 1 node(s): no usable host volume on 1; out of memory on 1"
              dashboard: https://plimsoll.example/coverage/ops/logs%2Fship?region=global
              runbook_url: https://plimsoll.example/help/runbooks#systemjobmissing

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
          - exp_labels: &warning { <<: *job, type: system, severity: warning, component: plimsoll }
            exp_annotations:
              summary: ops/logs/ship keeps stopping and starting again
              dashboard: &page http://plimsoll:4680/coverage/ops/logs%2Fship?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#systemjobflapping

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
            exp_annotations:
              summary: ops/logs/ship may be missing from 2 node(s)
              dashboard: *page
              runbook_url: http://plimsoll:4680/help/runbooks#systemjobunjudged
      - eval_time: 1h
        alertname: SystemJobRunsNowhere
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: ops/logs/ship has no node to run on
              dashboard: *page
              runbook_url: http://plimsoll:4680/help/runbooks#systemjobrunsnowhere
      - eval_time: 1h
        alertname: SystemJobAtRisk
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: ops/logs/ship could not be placed again on 3 node(s) if it stopped
              dashboard: *page
              runbook_url: http://plimsoll:4680/help/runbooks#systemjobatrisk
      - eval_time: 1h
        alertname: SystemJobOutdated
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: ops/logs/ship runs an old version on 4 node(s)
              dashboard: *page
              runbook_url: http://plimsoll:4680/help/runbooks#systemjoboutdated
      - eval_time: 1h
        alertname: SysbatchJobFailed
        exp_alerts:
          - exp_labels: { <<: *job, type: sysbatch, reason: failed, severity: warning, component: plimsoll }
            exp_annotations:
              summary: ops/logs/ship has failed on 5 node(s)
              dashboard: *page
              runbook_url: http://plimsoll:4680/help/runbooks#sysbatchjobfailed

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
            exp_annotations:
              summary: ops/logs/ship has been stopped or purged
              dashboard: *page
              runbook_url: http://plimsoll:4680/help/runbooks#systemjobgone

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
          - exp_labels: { instance: "plimsoll:4680", region: global, severity: critical, component: plimsoll }
            exp_annotations:
              summary: Plimsoll's cluster data is out of date or incomplete
              dashboard: http://plimsoll:4680/coverage?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#plimsollblind
      - { eval_time: 7m, alertname: PlimsollBlind, exp_alerts: *blind }
      - { eval_time: 11m, alertname: PlimsollBlind, exp_alerts: *blind }
      - { eval_time: 15m, alertname: PlimsollAbsent }
      - eval_time: 21m
        alertname: PlimsollAbsent
        exp_alerts:
          - exp_labels: { severity: critical, component: plimsoll }
            exp_annotations:
              summary: Prometheus is not scraping any Plimsoll server
              description: "Check that its process runs, and read the error on the targets page of Prometheus."
              runbook_url: http://localhost:4680/help/runbooks#plimsollabsent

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
          - exp_labels: { instance: "plimsoll:4680", region: global, severity: critical, component: plimsoll }
            exp_annotations:
              summary: A start-first move has left 2 job(s) pinned; run plimsoll recover
              dashboard: http://plimsoll:4680/?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#jobleftpinned
      - { eval_time: 8m, alertname: JobLeftPinned }

  - name: one restart of a service fires nothing, and a crash loop does
    interval: 20s
    input_series:
      - series: 'plimsoll_service_down{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship"}'
        values: 1 stale _x28 1 1 stale 1 1 stale 1 1 stale
    alert_rule_test:
      - { eval_time: 2m, alertname: ServiceDown }
      - eval_time: 12m
        alertname: ServiceDown
        exp_alerts:
          - exp_labels: { <<: *job, severity: critical, component: plimsoll }
            exp_annotations:
              summary: "ops/logs/ship is down: a group has no working allocation"
              dashboard: http://plimsoll:4680/jobs/ops/logs%2Fship?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#servicedown
      - { eval_time: 15m, alertname: ServiceDown }

  - name: a sysbatch launch that stays off some nodes fires an alert
    interval: 1m
    input_series:
      - series: 'plimsoll_coverage_skipped_nodes{instance="plimsoll:4680", region="global", namespace="ops", nomad_job="logs/ship", type="sysbatch"}'
        values: 1 0 2x3
    alert_rule_test:
      - { eval_time: 3m, alertname: SysbatchJobSkippedNodes }
      - eval_time: 4m
        alertname: SysbatchJobSkippedNodes
        exp_alerts:
          - exp_labels: { <<: *job, type: sysbatch, severity: warning, component: plimsoll }
            exp_annotations:
              summary: "The last launch of ops/logs/ship has skipped 2 node(s)"
              dashboard: http://plimsoll:4680/coverage/ops/logs%2Fship?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#sysbatchjobskippednodes

  - name: a run or a maintenance that needs a person fires an alert, and one that goes well does not
    interval: 1m
    input_series:
      - series: 'plimsoll_runs{instance="plimsoll:4680", region="global", state="stepping"}'
        values: 1x10
      - series: 'plimsoll_runs{instance="plimsoll:4680", region="global", state="paused"}'
        values: 0x4 1x4 0
      - series: 'plimsoll_run_last_ended_timestamp_seconds{instance="plimsoll:4680", region="global", state="done"}'
        values: 0x80
      - series: 'plimsoll_run_last_ended_timestamp_seconds{instance="plimsoll:4680", region="global", state="halted"}'
        values: _x10 600x70
      - series: 'plimsoll_maintenances{instance="plimsoll:4680", region="global", state="paused"}'
        values: 1x20
    alert_rule_test:
      - { eval_time: 4m, alertname: RunPaused }
      - eval_time: 7m
        alertname: RunPaused
        exp_alerts:
          - exp_labels:
              { instance: "plimsoll:4680", region: global, state: paused, severity: warning, component: plimsoll }
            exp_annotations:
              summary: "A run is paused, and ends unless somebody resumes it"
              dashboard: http://plimsoll:4680/rebalance/runs?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#runpaused
      - { eval_time: 9m, alertname: RunHalted }
      - eval_time: 11m
        alertname: RunHalted
        exp_alerts:
          - exp_labels:
              { instance: "plimsoll:4680", region: global, state: halted, severity: warning, component: plimsoll }
            exp_annotations:
              summary: "A run has ended as halted, and has not done all that was planned"
              dashboard: http://plimsoll:4680/rebalance/runs?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#runhalted
      - { eval_time: 71m, alertname: RunHalted }
      - { eval_time: 9m, alertname: MaintenancePaused }
      - eval_time: 10m
        alertname: MaintenancePaused
        exp_alerts:
          - exp_labels:
              { instance: "plimsoll:4680", region: global, state: paused, severity: warning, component: plimsoll }
            exp_annotations:
              summary: "A drain or a maintenance is paused, and its nodes may be out of service"
              dashboard: http://plimsoll:4680/maintenance?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#maintenancepaused

  - name: a fence and a failing webhook fire only if they last
    interval: 1m
    input_series:
      - series: 'plimsoll_leftover_fenced_nodes{instance="plimsoll:4680", region="global"}'
        values: 3 0 3x4
      - series: 'plimsoll_notifications_failing{instance="plimsoll:4680", region="global", webhook="2"}'
        values: 1 0 1x6
    alert_rule_test:
      - { eval_time: 3m, alertname: NodeLeftFenced }
      - eval_time: 4m
        alertname: NodeLeftFenced
        exp_alerts:
          - exp_labels: { instance: "plimsoll:4680", region: global, severity: critical, component: plimsoll }
            exp_annotations:
              summary: "A run has left 3 node(s) fenced (ineligible); run plimsoll recover"
              dashboard: http://plimsoll:4680/?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#nodeleftfenced
      - { eval_time: 6m, alertname: NotificationsFailing }
      - eval_time: 7m
        alertname: NotificationsFailing
        exp_alerts:
          - exp_labels:
              { instance: "plimsoll:4680", region: global, webhook: "2", severity: warning, component: plimsoll }
            exp_annotations:
              summary: "The last notification to webhook 2 has failed"
              dashboard: http://plimsoll:4680/?region=global
              runbook_url: http://plimsoll:4680/help/runbooks#notificationsfailing
