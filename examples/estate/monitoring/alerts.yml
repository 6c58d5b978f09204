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

      - alert: NatsAppPermissionsWrong
        expr: leafwright_app_ok == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The app {{ $labels.app }} in {{ $labels.account }} is blocked, or may do too much. Run verify."

      - alert: NatsNoQuorum
        expr: leafwright_site_has_quorum == 0
        labels: {severity: critical}
        annotations:
          summary: "The cluster {{ $labels.site }} has no meta leader. Run verify for the nodes that are missing."

      - alert: NatsClusterAtRisk
        expr: leafwright_site_nodes_can_lose == 0 and leafwright_site_nodes > 2
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "If one more node of {{ $labels.site }} stops, the cluster or a replicated stream can stop too."

      - alert: NatsNodeMissing
        expr: leafwright_site_nodes_missing > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes of {{ $labels.site }} do not answer. Bring them back, or retire them."

      - alert: NatsNodeStray
        expr: leafwright_site_nodes_stray > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has {{ $value }} members that its topology lacks. Declare them, or retire them."

      - alert: NatsReplicasMissing
        expr: leafwright_stream_replicas_missing > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} or one of its consumers lacks {{ $value }} replicas."

      - alert: NatsStorageFilling
        expr: leafwright_storage_used_ratio >= 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} at {{ $labels.site }} is {{ $value | humanizePercentage }} full."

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
