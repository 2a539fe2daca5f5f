"""The dashboard's site, for hosts that have no sign-in of their own."""
