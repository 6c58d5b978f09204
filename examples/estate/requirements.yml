---
collections:
  # Put the address of the repository that you install the collection from here.
  - name: https://example.com/leafwright/nats.git
    type: git
    version: main
