---
# The variables that nats_server reads too, with its defaults. An empty one, as a survey gives, counts as not set.
nats_install_host:
  version: "{{ nats_install_version | default('', true) | string | trim | regex_replace('^v', '') }}"
  dir: "{{ nats_install_dir | default('/usr/local/lib/nats-server', true) }}"
  link: "{{ nats_install_link | default('/usr/local/bin/nats-server', true) }}"
  service: "{{ nats_server_service | default('systemd', true) }}"
  service_name: "{{ nats_server_service_name | default('nats-server', true) | regex_replace('[.]service$', '') }}"
  scope: "{{ nats_server_systemd_scope | default('system', true) }}"
  user: "{{ nats_server_user | default('nats', true) }}"
  config_file: "{{ nats_server_config_file | default('/etc/nats/nats-server.conf', true) }}"
  data_dir: "{{ nats_server_data_dir | default('/var/lib/nats', true) }}"

nats_install_release: "{{ nats_install_host.version | string | regex_replace('^([0-9]+[.][0-9]+)$', '\\1.0') }}"
nats_install_program: "{{ nats_install_host.dir }}/{{ nats_install_release }}/nats-server"

# What uname calls a machine, where the release calls it something else.
nats_install_machines:
  x86_64: amd64
  aarch64: arm64
  armv6l: arm6
  armv7l: arm7
  armv8l: arm7
  i386: "386"
  i686: "386"
  loongarch64: loong64
  mips64: mips64le
nats_install_system: "{{ nats_install_uname.stdout.split() | first | lower }}"
nats_install_machine: "{{ nats_install_uname.stdout.split() | last }}"
nats_install_detected: "{{ nats_install_system }}-{{ nats_install_machines.get(nats_install_machine, nats_install_machine) }}"
nats_install_name: "nats-server-v{{ nats_install_release }}-{{ nats_install_platform or nats_install_detected }}"
nats_install_archive: "{{ nats_install_name }}.tar.gz"
nats_install_url: "{{ nats_install_base_url | regex_replace('/+$', '') }}/v{{ nats_install_release }}"
nats_install_checksum: "sha256:{{ nats_install_checksums.get(nats_install_archive, nats_install_url ~ '/SHA256SUMS') }}"

nats_install_unit_dir: >-
  {{ '/etc/systemd/system' if nats_install_host.scope == 'system' else nats_install_home.stat.path ~ '/.config/systemd/user' }}
