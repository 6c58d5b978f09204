---
- name: Build streams and links
  tags: [nats_jetstream]
  block:
    - name: Reconcile streams, consumers and links
      leafwright.nats.estate_jetstream:
        work: apply
      run_once: true # noqa: run-once[task]
      register: nats_estate_result

    - name: Go on
      ansible.builtin.import_tasks: next.yml
