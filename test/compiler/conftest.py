import pytest
from command import Cli, runner


@pytest.fixture
def cli(monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]) -> Cli:
    return runner(monkeypatch, capfd)
