---
DOCUMENTATION:
  name: app_permissions
  short_description: The least permissions that an app needs
  version_added: 1.2.0
  author: The leafwright.nats contributors (!UNKNOWN)
  description:
    - Put them on the user that the app logs in as, in a config of your own or in the answer of an auth callout.
    - The app's clients have to set the inbox prefix that the C(subscribe) list allows.
  positional: app, site
  options:
    _input:
      description: The topology.
      type: dict
      required: true
    app:
      description: The app's name under C(apps).
      type: str
      required: true
    site:
      description:
        - The member of a fleet, or the far end of a standby link, as a site's name or as C(site/ACCOUNT).
        - The default is the account that the app declares with C(in).
      type: str

EXAMPLES: |
  - name: Show the permissions of one app
    ansible.builtin.debug:
      msg: "{{ nats_topology | leafwright.nats.app_permissions('billing') | leafwright.nats.to_conf }}"

RETURN:
  _value:
    description: C(publish) and C(subscribe), each with an C(allow) list, and C(allow_responses) for an app that serves.
    type: dict
