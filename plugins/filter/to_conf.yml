---
DOCUMENTATION:
  name: to_conf
  short_description: Write data in the nats-server config format
  version_added: 1.0.0
  author: The leafwright.nats contributors (!UNKNOWN)
  description:
    - Every string is quoted and escaped. JSON is not a safe substitute, since the server reads escapes differently.
    - A number or boolean that arrived as text is written bare under keys that need it, such as C(max_payload).
  positional: indent
  options:
    _input:
      description: The data.
      type: any
      required: true
    indent:
      description: How many spaces to put before each line.
      type: int
      default: 0

EXAMPLES: |
  - name: Write two settings
    ansible.builtin.debug:
      msg: "{{ {'max_payload': '8MiB', 'debug': true} | leafwright.nats.to_conf }}"

RETURN:
  _value:
    description: The lines of a map without its outer braces, or any other value on one line.
    type: str
