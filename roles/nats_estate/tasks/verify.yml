---
- name: Prove that messages move
  tags: [nats_verify]
  block:
    - name: Probe every grant and watch every copy
      leafwright.nats.estate_verify:
        work: verify
      run_once: true # noqa: run-once[task]
      register: nats_estate_result

    - name: Go on
      ansible.builtin.import_tasks: next.yml
