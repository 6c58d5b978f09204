---
argument_specs:
  main:
    short_description: Find what will stall or expose JetStream links in existing configs
    description:
      - Reads C(nats_server_config_file) on each host, by default C(/etc/nats/nats-server.conf), and judges the configs
        of the play's hosts together. It changes nothing on a host, and needs no topology.
      - Do not use it with C(serial), which would judge each batch before the next is read.
    author: The leafwright.nats contributors
    options:
      nats_audit_target_version:
        description:
          - The server version to judge this host's config for, in quotes.
          - Without it, the running server's is used if there is a login, and else 2.15.
        type: str
        default: ""
      nats_audit_fail_on:
        description: The least severity that fails the play, V(error), V(warning) or V(note), or else V(never).
        type: str
        default: error
      nats_audit_report:
        description: A file on the controller for the findings as JSON. It is written whether the play passes or fails.
        type: str
        default: ""
      nats_audit_environment:
        description: The variables that the config takes from the environment. The default is C(nats_server_environment).
        type: raw
      nats_audit_logins:
        description:
          - By account, a login with which the controller lists this host's streams, so that their sources and mirrors
            are checked too. With a topology, its listed and derived logins are used as well.
          - A login has C(user) and C(password), C(token), C(nkey), C(creds), or C(tls_cert) and C(tls_key). It may add
            C(tls_ca), C(tls_first) and C(servers), whose default is the host's address with the port in its config.
        type: raw
        default: {}
      nats_audit_nsc_store:
        description:
          - For a host in operator mode, its operator's directory in an nsc store on the controller.
          - It adds users' permissions, and accounts that the host's resolver does not hold.
        type: str
        default: ""
  adopt:
    short_description: Write a topology from running servers and their configs
    description:
      - Reads each host's config as the audit does, and lists streams and consumers with C(nats_audit_logins).
      - It changes nothing on a host or a server, and writes no secret.
    author: The leafwright.nats contributors
    options:
      nats_adopt_file:
        description: The vars file to write on the controller.
        type: str
