import pytest

from tests.quic.network import Download, write_pcapng


@pytest.fixture(scope="session")
def lossy():
    return Download(answer_bytes=600_000, loss=0.03).run()


@pytest.fixture
def capture(tmp_path):
    """Writes what a point on a download's path saw, with or without its keys inside."""

    def capture(download, at, *, keys=False, offload=False, snap_bytes=None):
        return write_pcapng(
            tmp_path / f"{at}.pcapng",
            download.frames(at, offload=offload),
            snap_bytes=snap_bytes,
            key_log=download.key_log.getvalue() if keys else None,
        )

    return capture
