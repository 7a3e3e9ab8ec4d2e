reflect_seconds: 2
