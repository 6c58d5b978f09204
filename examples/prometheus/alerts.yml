---
# For a verify that runs every five minutes. With a longer interval, raise the durations.
groups:
  - name: leafwright
    rules:
      - alert: NatsLinkDead
        expr: leafwright_link_ok == 0 and ignoring (link, from, to) leafwright_verify_completed == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The link {{ $labels.link }} from {{ $labels.from }} to {{ $labels.to }} fails. Run verify for its cause."

      - alert: NatsLinkLostMessages
        expr: leafwright_link_lost_messages > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.from }} has dropped {{ $value }} messages that {{ $labels.to }} never got."

      - alert: NatsApplicationBlocked
        expr: leafwright_application_ok == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.role }} {{ $labels.account }} cannot reach {{ $labels.toward }}. Run verify for its cause."

      - alert: NatsVerifyStale
        expr: time() - leafwright_verify_timestamp_seconds > 20 * 60 or leafwright_verify_completed == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            No verify of {{ $labels.topology }}{{ with $labels.slice }}, slice {{ . }},{{ end }} has completed lately,
            so its metrics say nothing of now.

      - alert: NatsVerifyAbsent
        expr: absent(leafwright_verify_timestamp_seconds)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "There are no metrics of verify. Check nats_verify_prometheus and the textfile collector."

      - alert: NatsCertificateExpiring
        expr: leafwright_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.server }} at {{ $labels.site }} ends within 30 days."

      - alert: NatsLeafCredsExpiring
        expr: leafwright_creds_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The creds with which {{ $labels.server }} connects {{ $labels.account }} to its hub end within 30 days."
