---
# Nothing follows.
[]
