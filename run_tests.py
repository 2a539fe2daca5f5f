"""Build the test environment and run every test. Arguments go to pytest; --setup only builds."""

import os
import sys

from deploy.environment import Environment

if __name__ == "__main__":
    environment = Environment(".venv-test", "dev")
    environment.prepare()
    if sys.argv[1:] != ["--setup"]:
        environment.tell_uv_of_mirror()
        workers = min(4, os.cpu_count() or 1) + 1  # many tests spend their time waiting for a server
        environment.run("pytest", "-n", str(workers), *sys.argv[1:])
