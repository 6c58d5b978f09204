---
name: Set up Ansible
description: Installs Ansible and the collection, and writes the vault's password where ansible.cfg looks for it.

inputs:
  vault-password:
    description: The password of group_vars/all/vault.yml.
    required: true

runs:
  using: composite
  steps:
    - name: Write the vault's password
      shell: bash
      env:
        VAULT_PASSWORD: ${{ inputs.vault-password }}
      run: umask 077 && printenv VAULT_PASSWORD > .vault-password
    - name: Install
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/ansible"
        "$RUNNER_TEMP/ansible/bin/pip" install -r requirements.txt
        "$RUNNER_TEMP/ansible/bin/ansible-galaxy" collection install --force -r requirements.yml
        echo "$RUNNER_TEMP/ansible/bin" >> "$GITHUB_PATH"
