"""Running an export as its opening comment says to."""

import re
import subprocess


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"status {done.returncode}: {done.stdout}{done.stderr}"
    return done.stdout


def printed_commands(text):
    """Those of the opening comment, which are indented."""
    usage = re.split(r"In a \w+ of your own", text)[0]
    return "\n".join(re.findall(r"^(?:#|//)   (.+)", usage, re.MULTILINE))


def figure(name, output):
    return float(re.search(rf"{name} (\S+)", output)[1])
