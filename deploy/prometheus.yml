# An example for Prometheus. Merge it into your own configuration.

global:
  scrape_interval: 15s
  evaluation_interval: 15s
  external_labels:
    # Plimsoll's --public-url. The links in alerts start with it.
    plimsoll_url: https://ops.example.com/plimsoll

rule_files: [alerts.yml]

scrape_configs:
  # A scrape covers one region. For another, add a job with `params: { region: [NAME] }`.
  - job_name: plimsoll
    # Every replica. A host name must match --public-url or --allow-host.
    static_configs: [{ targets: ["10.0.0.11:4680", "10.0.0.12:4680"] }]
    # PLIMSOLL_METRICS_KEY, which --viewers token requires.
    authorization: { credentials_file: plimsoll.key }

alerting:
  alertmanagers: [{ static_configs: [{ targets: ["localhost:9093"] }] }]
  # Every replica reports the same cluster. Without this label, Alertmanager takes their alerts for one.
  alert_relabel_configs:
    - { source_labels: [component], regex: plimsoll, target_label: instance, replacement: "" }
