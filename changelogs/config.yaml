---
title: leafwright.nats
changes_file: changelog.yaml
changes_format: combined
notesdir: fragments
keep_fragments: false
mention_ancestor: false
new_plugins_after_name: removed_features
prelude_section_name: release_summary
prelude_section_title: Release Summary
sanitize_changelog: true
use_fqcn: true
changelog_nice_yaml: true
output:
  - file: CHANGELOG.md
    format: md
