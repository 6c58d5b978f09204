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
      nats_verify_html:
        type: str
        description: Where to write the HTML report on the controller.
      nats_verify_timeout:
        type: raw
        description: How long to wait for copies to catch up. The default is C(60s).
      nats_verify_max_behind:
        type: raw
        description: How many messages a moving copy may be behind and count as caught up. The default is 0.
      nats_verify_allow_progressing:
        type: raw
        description: Whether a copy that moves, but has not caught up in time, passes. The default is C(true).
      nats_verify_on_gap:
        type: str
        description: With C(fail), a copy that lost or doubled messages fails. The default is C(warn).
      nats_verify_allow_unreachable:
        type: raw
        description: Let the play pass although an edge is offline.
      nats_client_timeout:
        type: raw
        description: How long to wait for the answer to one request. The default is C(20s).
