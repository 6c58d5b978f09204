---
argument_specs:
  main:
    short_description: Prove that every link of a topology copies
    description:
      - It reads C(nats_topology), C(nats_secret), C(nats_credentials) and each host's address and port.
      - It probes each grant and compares each copy with its origin. It stores, consumes and resets nothing.
      - The report is also published with the run's stats, as C(nats_verify).
    author: The leafwright.nats contributors
    options:
      nats_verify_report:
        type: str
        description: Where to write the JSON report on the controller, whether the play passes or fails.
      nats_verify_prometheus:
        type: str
        description: The file on the controller that gets the metrics, for the node exporter's textfile collector.
      nats_verify_slice:
        type: str
        description: The label C(slice) of the metrics, for a run over a part of the topology. The default is the text of C(--limit).
      nats_verify_html:
        type: str
        description: Where to write the HTML report on the controller.
      nats_verify_timeout:
        type: raw
        default: 60s
        description: How long to wait for copies to catch up.
      nats_verify_max_behind:
        type: raw
        default: 0
        description: How many messages a moving copy may be behind and count as caught up.
      nats_verify_allow_progressing:
        type: raw
        default: true
        description: Whether a copy that moves, but has not caught up in time, passes.
      nats_verify_on_gap:
        type: str
        default: warn
        description: With C(fail), a copy that lost or doubled messages fails.
      nats_verify_compare:
        type: str
        default: none
        description: With C(sample) or C(full), subjects and payloads of each copy are compared with its origin's.
      nats_verify_allow_unreachable:
        type: raw
        default: false
        description: Let the play pass although an edge is offline.
      nats_verify_on_degraded:
        type: str
        default: warn
        description: With C(fail), a missing or stray node fails the play, and so does a missing replica.
      nats_verify_storage_warning:
        type: raw
        default: 80
        description: The percentage of a limit from which a store, a disk or an account is warned of.
      nats_verify_disks:
        type: raw
        default: false
        description: Log in to each host to measure the disk of its store. A deploy measures the disks without this.
      nats_client_timeout:
        type: raw
        default: 20s
        description: How long to wait for the answer to one request.
