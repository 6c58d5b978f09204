---
# For `make sanity`.
modules:
  python_requires: ">=3.9"
