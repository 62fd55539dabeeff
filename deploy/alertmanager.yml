# An example for Alertmanager. Merge its route, its inhibition and its receivers into your own configuration.

route:
  receiver: default
  routes:
    - matchers: [component="plimsoll"]
      receiver: plimsoll-chat
      # A rack that fails is one message for each kind of alert.
      group_by: [alertname, region]
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 4h
      routes:
        - matchers: [severity="critical"]
          receiver: plimsoll-pager
          continue: true
        - receiver: plimsoll-chat

inhibit_rules:
  # A job's critical alert says more than its warnings.
  - source_matchers: [component="plimsoll", severity="critical", nomad_job!=""]
    target_matchers: [component="plimsoll", severity="warning"]
    equal: [region, namespace, nomad_job]

receivers:
  - name: default

  # Replace this with your pager's own receiver, such as pagerduty_configs.
  - name: plimsoll-pager
    webhook_configs: [{ url: "https://pager.example.com/alerts" }]

  # This works for Mattermost too.
  - name: plimsoll-chat
    slack_configs:
      - api_url_file: /etc/alertmanager/plimsoll-webhook-url
        send_resolved: true
        title: "{{ .Status | toUpper }}: {{ .GroupLabels.alertname }} {{ .GroupLabels.region }}"
        title_link: "{{ .CommonAnnotations.runbook_url }}"
        # A summary has names from the cluster. As escaped code, they can neither mention nor link.
        text: |-
          {{ range .Alerts -}}
          {{ if eq .Status "resolved" }}No longer true: {{ end -}}
          `{{ .Annotations.summary | reReplaceAll "[`\n]" "'" | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}`
          {{- with .Annotations.dashboard }} <{{ . }}|Open Plimsoll>{{ end }}
          {{ end }}
