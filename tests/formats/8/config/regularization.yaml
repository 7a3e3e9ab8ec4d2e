rollout: {settle_seconds: 0, check_seconds: 1}
boundary: {rules: [{name: advice, match: [buy now], reply: I cannot say.}]}