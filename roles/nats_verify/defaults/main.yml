---
# This role's variables and their defaults, as `make generate` writes them. The collection applies them
# itself, so that those of a role which wraps this one count. Set a variable in your inventory or play.

# Where to write the JSON report on the controller, whether the play passes or fails.
# nats_verify_report: ''

# The file on the controller that gets the metrics, for the node exporter's textfile collector.
# nats_verify_prometheus: ''

# The label slice of the metrics, for a run over a part of the topology. The default is the text of --limit.
# nats_verify_slice: ''

# Where to write the HTML report on the controller.
# nats_verify_html: ''

# How long to wait for copies to catch up.
# nats_verify_timeout: 60s

# How many messages a moving copy may be behind and count as caught up.
# nats_verify_max_behind: 0

# Whether a copy that moves, but has not caught up in time, passes.
# nats_verify_allow_progressing: true

# With fail, a copy that lost or doubled messages fails.
# nats_verify_on_gap: warn

# With sample or full, subjects and payloads of each copy are compared with its origin's.
# nats_verify_compare: none

# Let the play pass although an edge is offline.
# nats_verify_allow_unreachable: false

# With fail, a missing or stray node fails the play, and so does a missing replica.
# nats_verify_on_degraded: warn

# The percentage of a limit from which a store, a disk or an account is warned of.
# nats_verify_storage_warning: 80

# Log in to each host to measure the disk of its store. A deploy measures the disks without this.
# nats_verify_disks: false

# How long to wait for the answer to one request.
# nats_client_timeout: 20s
