---
major_changes:
  - The topology's ``apps`` say what each application publishes, consumes, reads, writes, calls and serves. Each gets a
    login with the least permissions for that, in configs, splices, JWTs, Helm values, nsc scripts and files to include.
    Logins rotate without an outage, and ``verify`` proves that each has its permissions and no more.
minor_changes:
  - The lookup ``app`` and the filter ``app_permissions`` give an app's login and its permissions to your own templates.
    With ``nats_creds_dir``, ``deploy`` writes a context of the nats CLI for each app.
  - A service needs no ``callers`` if an app calls or serves it.
  - "``audit`` warns of a user who may pull but not acknowledge, watch but not answer flow control, or send requests
    without an inbox. The code is ``unfinished_operation``."
  - "``adopt`` turns a hand-written user into an app where its permissions fit."
