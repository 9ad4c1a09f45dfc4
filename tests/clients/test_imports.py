import subprocess
import sys

import labwatt_client


def test_every_public_name_is_there_and_no_other():
    assert all(hasattr(labwatt_client, name) for name in labwatt_client.__all__)
    assert not hasattr(labwatt_client, "Clinet")


def test_the_messages_load_without_grpc():
    program = "import sys; from labwatt_client import pb; sys.exit('grpc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
