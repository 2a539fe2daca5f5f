"""Set botweir up in .venv-run and run the gateway. Arguments go to the `botweir` command."""

import sys

from deploy.environment import Environment

if __name__ == "__main__":
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("--") and arguments[0] != "--help"):
        arguments.insert(0, "serve")
    environment = Environment(".venv-run", "redis")
    environment.prepare()
    environment.run("botweir", *arguments)
