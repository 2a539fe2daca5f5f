"""Where a running gateway leaves its address in the data folder, for `botweir status`."""

URL_FILE = "gateway-url"
