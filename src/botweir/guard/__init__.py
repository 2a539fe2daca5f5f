"""The running services: messages, cooldowns, admission, metering, grants, activity and alerts."""
