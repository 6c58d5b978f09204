---
# With a limit on each server, `validate` can tell whether the streams fit. All sizes are small, for practice.
nats_server_settings:
  jetstream:
    max_file_store: 500MiB

# Logins and backups have to outlive a CI job's checkout, so the workflows and the crontab name a directory for them.
estate_dir: "{{ lookup('ansible.builtin.env', 'ESTATE') | default(inventory_dir, true) }}"

# Each application's login is written here. Hand the files to the applications, and keep them out of git.
nats_creds_dir: "{{ estate_dir }}/creds"

# Backups go here. So does a stream that a deploy has to delete in order to replace it.
nats_backup_dir: "{{ estate_dir }}/backups"
nats_backup_keep: 7

# Fail when a copy has lost or doubled messages. The default only warns.
nats_verify_on_gap: fail
