# How rrsi itself runs. The values shown are the defaults.

sources: []                     # what `rrsi serve` follows if its command line names nothing
listen: 127.0.0.1:8790
tokens:                         # needed for any other address
#  agent: ...                   # steps, config, checks, suggestions, lessons, recall
#  reader: ...                  # the dashboard, SQL, live views, events
#  admin: ...                   # all that; approve, reject, promote, roll back
# tls: {certificate: fullchain.pem, key: key.pem}

commit_seconds: 3
reflect_seconds: 30
rejected_mib_per_day: 1024      # past this, rejected records are only counted and sampled

storage:                        # a place is s3://bucket/prefix, or an absolute path
#  shared: ...                  # for a cluster: where new history goes, in place of the data folder
#  warm: ...                    # where it goes after hot_seconds
#  cold: ...                    # and after warm_days
  hot_seconds: 3600
  warm_days: 7
#  retention_days: 400          # without it, nothing is deleted
#  reserve_mib: 512             # with less free space, no steps are taken; by default at most a tenth of the disk

# librdkafka properties for kafka:// sources, and for publishing.
kafka:
#  security.protocol: sasl_ssl
#  sasl.mechanism: SCRAM-SHA-512
#  sasl.username: rrsi
#  sasl.password: ...
#  ssl.ca.location: /etc/ssl/kafka-ca.pem

# publish:
#   brokers: localhost:9092
#   topics:                     # also cost_ledger, drift, rollouts and alerts
#     tool_health: rrsi-tool-health
#     decisions: rrsi-decisions
#     configs: rrsi-configs

# suite:                        # your regression suite, run before each rollout
#   command: [python3, suite.py]   # or `url`, with `headers`
#   agents: [support]           # by default, all
#   min_cases: 50
#   max_cases: 500
#   max_fall: 0.02
#   timeout_seconds: 1800

alerts:
  spend_limits:
#    - {agent: support, usd: 100, per: day}
#    - {tenant: "*", usd: 500, per: month}   # each tenant apart
  invented_tools: true
  digest: true                  # each Monday, of what changed in the week before
  escalate_refusals: 3
  escalate_hours: 5
  escalate_share: 0.05

notify:
  include_samples: false        # true sends logged text with a report
#  email:
#    host: smtp.example.com
#    port: 587
#    security: starttls         # or tls, or none
#    username: rrsi
#    password: ...
#    from: rrsi@example.com
#    to: [oncall@example.com]
#  webhook:
#    url: https://example.com/hooks/rrsi
#    headers: {Authorization: Bearer ...}

otlp:
  wait_seconds: 30              # for the rest of a span's trace
  scores: {"*": [0, 1]}         # the evaluations that score a session: name, worst, best
  control_flow: []              # more exception types that are no failure
#  tenant_attribute: tenant.id
#  capability_attribute: app.task_type

mappings:                       # for JSON logs in another format
#  - source: agent-log          # part of a path or topic, or http; by default any
#    fields:
#      session_id: run.id
#      tool_call.name: tool
#      tool_call.duration_ms: {path: elapsed, unit: s}
#      eval_score: {path: stars, range: [1, 5]}

# An `environment` that matches is shown, and decides nothing. By default: staging, dev, test, qa, sandbox and the like.
#non_production_pattern: (?i)staging|dev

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
  timeout_multiplier: 1.5
  backoff_multiplier: 4
  self_tuning: true             # of those two, and of recall's min_similarity and half_life_days
  draft_lessons: true
  lesson_sessions: 3            # so many must have got past an error in the same way
#  transient_pattern: (?i)rate limit|unavailable

models:                         # owner/name on Hugging Face, or a folder that starts with / or .
  embeddings: Xenova/all-MiniLM-L6-v2
#  classifier: ./my-judge       # scores the sessions that have no score
#  good_label: positive         # by default its last
  cores: 0.1                    # for scoring and remembering sessions
  seconds: 60                   # to load a model, and again for each text

recall:
#  remember: true               # by default, sessions are remembered from the first recall on
  max_days: 30
  min_similarity: 0.55
  half_life_days: 7
  results: 5
  tokens: 1500
  memories: 100000

memory:                         # items held in memory, over all workers
  fingerprints: 5000000
  untimed_fingerprints: 10000000
  sessions: 250000
  session_index: 20000000
  live_keys: 20000              # label combinations in each live view; the rest count as `other`
  spans: 500000                 # how far back a late span or score finds its trace
  waiting_spans_mib: 256

views:                          # your own. A live view that passes either budget fails
  max_keys: 250000
  max_micros_per_row: 200
  monitor_seconds: 5

sql:                            # for each query and each anchor
  memory_mib: 2048
  seconds: 120
  result_mib: 256
