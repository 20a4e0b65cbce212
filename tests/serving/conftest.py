import pytest

from support.serving import ServerProcess


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """For the tests that look only at its answers."""
    server = ServerProcess(tmp_path_factory.mktemp("served"))
    yield server
    assert server.stop() == 0
    assert "Traceback" not in server.output
