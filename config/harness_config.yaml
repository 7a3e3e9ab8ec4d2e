# How rrsi itself runs. The values shown are the defaults.

commit_seconds: 3
rejected_mib_per_day: 1024      # past this, rejected records are only counted and sampled

# librdkafka properties for kafka:// sources.
kafka:
#  security.protocol: sasl_ssl
#  sasl.mechanism: SCRAM-SHA-512
#  sasl.username: rrsi
#  sasl.password: ...
#  ssl.ca.location: /etc/ssl/kafka-ca.pem

classes:
  slow_ms: 5000
  low_score: 0.6

drift:
  min_fall: 0.02                # as a share of the baseline
  standard_errors: 5
  baseline_sessions: 100
  window_sessions: 30

reflector:
  batch_steps: 5                # a finding needs this many failures of one kind,
  batch_sessions: 3             # over this many sessions,
  batch_share: 0.01             # in this share of the tool's calls;
  streak_steps: 3               # or this many in a row in one session
  wait_after_failure_hours: 6
#  transient_pattern: (?i)rate limit|unavailable

memory:                         # items held in memory, over all workers
  fingerprints: 10000000
  untimed_fingerprints: 10000000
  sessions: 500000
  session_index: 20000000

sql:                            # for each query and each anchor
  memory_mib: 2048
  seconds: 120
  result_mib: 256
