---
# Put the tarball from `make dist` beside this file, then: ansible-builder build --tag nats-ee
# The collection's own metadata adds nats-py.
version: 3

images:
  base_image:
    # Any RPM-based image with dnf and python3.12. Put your registry in front of the name.
    name: centos/centos:stream9

dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core
  ansible_runner:
    package_pip: ansible-runner
  system:
    - openssh-clients
  galaxy:
    collections:
      - name: /collections/leafwright-nats-1.2.0.tar.gz
        type: file

additional_build_files:
  - src: leafwright-nats-*.tar.gz
    dest: collections

additional_build_steps:
  prepend_galaxy:
    - COPY _build/collections /collections
