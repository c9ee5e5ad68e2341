import subprocess

import pytest


@pytest.fixture(scope="session")
def ns3_compiler(program):
    program("g++")
    if subprocess.run([program("pkg-config"), "ns3-core"]).returncode:
        program("libns3-dev")
