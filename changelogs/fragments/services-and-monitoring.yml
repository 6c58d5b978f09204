---
minor_changes:
  - "A service takes ``answers: many``, so that a caller in another account gets the answer of every instance."
  - "A service takes ``discoverable: true``, so that its callers find its instances through micro, and no other service."
