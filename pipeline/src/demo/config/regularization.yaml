# Simulated sessions take no time, so they are judged sooner than by default. No threshold is changed.
rollout: {settle_seconds: 1, check_seconds: 1}
