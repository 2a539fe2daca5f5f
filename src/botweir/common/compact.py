"""JSON as it is stored: with no spaces, and Chinese unescaped."""

import json

to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode
