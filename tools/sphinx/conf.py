"""Sphinx's settings for the manual's web site."""

project = "leafwright.nats"
copyright = "The leafwright.nats contributors"
root_doc = "README"
extensions = ["myst_parser", "sphinx_antsibull_ext"]
exclude_patterns = ["_*"]

# Headings get the same anchors as on GitHub.
myst_heading_anchors = 4
smartquotes = False

# The generated module pages refer to these sections of Ansible's own manual, which an offline build cannot link to.
nitpicky = True
nitpick_ignore = [
    ("std:ref", label) for label in ("action_plugins", "ansible_configuration_settings", "common_return_values")
]

html_theme = "furo"
html_title = project
html_copy_source = False
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_extra_path = ["extra"]
