---
requires_ansible: ">=2.16.0"
action_groups:
  nats:
    - account_grants
    - consumer
    - consumer_info
    - jetstream_apply
    - kv_bucket
    - kv_bucket_info
    - object_store
    - object_store_info
    - orphan_consumers
    - server_info
    - server_reload
    - source_progress
    - stream
    - stream_backup
    - stream_info
    - stream_restore
