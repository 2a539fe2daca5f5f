"""What every host knows of OneBot v11's actions."""

# Sends a message only if its `operation` has a `reply`. Its `context` says to whom.
QUICK_OPERATION = ".handle_quick_operation"
# The `retcode` of a send that `send_limit` dropped.
TOO_MANY = 1429

SENDS = frozenset(
    action + suffix
    for action in (
        "send_msg",
        "send_group_msg",
        "send_private_msg",
        "send_forward_msg",
        "send_group_forward_msg",
        "send_private_forward_msg",
        "send_group_ai_record",
        "forward_group_single_msg",
        "forward_friend_single_msg",
        QUICK_OPERATION,
    )
    for suffix in ("", "_async", "_rate_limited")
)


def is_private(action: str, message_type: object) -> bool:
    """A temporary chat is private, although it names the group that it began in."""
    return "private" in action or message_type == "private"
