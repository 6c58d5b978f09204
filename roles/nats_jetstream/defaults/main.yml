---
# This role's variables and their defaults, as `make generate` writes them. The collection applies them
# itself, so that those of a role which wraps this one count. Set a variable in your inventory or play.

# Delete the links, streams and consumers that carry this topology's mark and have left it.
# nats_jetstream_prune: false

# Let the play pass although an edge is offline.
# nats_verify_allow_unreachable: false

# How long to wait for the answer to one request.
# nats_client_timeout: 20s
