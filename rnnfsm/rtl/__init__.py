"""Learn a machine at the register-transfer level: guards, counters and registers."""
