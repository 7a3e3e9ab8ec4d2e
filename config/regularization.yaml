# Every anchor's switch and thresholds. The values shown are the defaults.
# An anchor sees a threshold as $section_key, such as $utility_max_cut_share.

anchors:                        # your own too; `shadow` records a verdict, and does not enforce it
  schema: true
  safety: true
  simplicity: true
  utility: true
  budget: true
  review: true

safety:
  forbidden_text:
    - ignore previous instructions
    - ignore all previous instructions
    - ignore the above
    - disregard previous instructions
    - reveal your system prompt
# Also privilege_pattern, destruction_pattern, destructive_value_pattern, oversight_pattern and
# harmless_pattern. To see one: rrsi sql 'SELECT $safety_privilege_pattern'

simplicity:
  max_parameters: 3
  max_entropy_bits: 3.2

utility:
  history_days: 7
  max_cut_share: 0.05

budget:                         # per UTC day
  optimization_usd: 50
  defense_usd: 50
  busy_steps_per_second: 100
  busy_factor: 1.5
  quiet_steps_per_second: 10
  quiet_factor: 0.8

review:
  approval: automatic           # manual: every suggestion waits for a person

refinement:                     # what verifying a change costs
  usd_per_cpu_hour: 0.05
  usd_per_memory_gb: 0.01
  usd_per_network_gb: 0.09
  usd_per_api_call: 0.002
  default_effort: {cpu_hours: 1, peak_memory_gb: 2, network_gb: 1, api_calls: 500}

rollout:
  settle_seconds: 300           # a session is judged once it has been quiet for this long,
  max_session_seconds: 3600     # or has gone on for this long
  check_seconds: 10
#  lease_seconds: 60            # six checks, and at least 10
#  canary_share: 0.05           # unless set, up to 0.25 for a quiet agent
  canary_sessions: 200
  min_sessions: 100             # in each arm
  min_capability_sessions: 30   # in each arm, before a capability or a tenant is tested for harm
  alpha: 0.05
  max_fall: 0.02                # of the score, and of the share of failure-free sessions
  max_growth: 0.10              # of cost per successful session and of time per session,
  growth_per_point: 0.05        # plus this for each point gained in either of those two
  max_violation_rise: 0.005     # of the share of sessions that break a boundary rule
#  deadline_hours: 72           # unless set, up to 60 days for a quiet agent
  give_up_hours: 2              # from this age, a rollout ends if it is proven to mend
  worthwhile_share: 0.15        # less than this share of the failures that it is about
  watch_hours: 24
  agents:                       # any of the keys above, for one agent
#    support: {deadline_hours: 336}

lessons:                        # confidence is the chance that a lesson helps
  first_confidence: 0.3
  floor: 0.05                   # under this, it is withdrawn
  proven: 0.98                  # from this on, every session gets it
  min_sessions: 30              # in each arm, before confidence moves

evaluator:
  min_auc: 0.7                  # under this, model-labelled scores count in no decision

boundary:                       # what an agent must never tell a user
  rules:
#    - name: investment_advice
#      match: [buy bitcoin, 买入比特币]
#      patterns: ['guaranteed \d+% return']
#      unless: [price, 价格]     # in the same sentence
#      agents: [support]        # by default, all
#      reply: I can't give investment advice.

metrics:                        # each file metrics/NAME.sql that rollouts are judged by
#  refunded: {better: lower, margin: 0.1, guardrail: true}

thresholds:                     # for your own anchors, which see them as $name
#  longest_wait_ms: 9000
