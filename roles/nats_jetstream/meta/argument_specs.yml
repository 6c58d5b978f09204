---
argument_specs:
  main:
    short_description: Create a topology's streams, buckets, consumers and links
    description:
      - It reads C(nats_topology), C(nats_secret), C(nats_credentials) and each host's address and port.
      - It touches no config file. A new link's grants are probed first, and a gap fails before anything is written.
      - A change that costs data is refused until that one object consents with C(allow).
    author: The leafwright.nats contributors
    options:
      nats_jetstream_prune:
        type: raw
        default: false
        description: Delete the links, streams and consumers that carry this topology's mark and have left it.
      nats_verify_allow_unreachable:
        type: raw
        default: false
        description: Let the play pass although an edge is offline.
      nats_client_timeout:
        type: raw
        default: 20s
        description: How long to wait for the answer to one request.
