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
bugfixes:
  - If an account read two consumers with the same stream name and consumer name, as from each member of a fleet, an
    acknowledgement for one also acknowledged a message of the other. ``verify`` now fails such readers until their sites
    have ``subject_format`` v2, and ``validate`` warns. It also warns of push consumers whose readers get each
    other's messages.
  - "``verify`` failed with ``no_quorum`` if a client's own ephemeral consumer lay on a node that was down."
