"""The OneBot v11 relay: the guard between a QQ client and any bot."""
