"""What operators use, the same in every host: the dashboard API, chat commands and alerts."""
