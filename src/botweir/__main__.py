"""`python -m botweir` is the `botweir` command."""

from .cli import main

main()
