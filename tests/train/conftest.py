import pytest


@pytest.fixture(scope="session")
def bare(backbones):
    """The flags that start a run from a preset's tiny backbones."""

    def bare(preset="default"):
        return [
            "--preset",
            preset,
            "--backbones",
            ",".join(f"{role}={name}" for role, name in backbones[preset].items()),
        ]

    return bare


@pytest.fixture
def train(evqa, squares, bare):
    """`evqa train` on the squares, which must succeed. Returns what it logged."""

    def train(out, *flags, start=None):
        status, _, log = evqa("train", squares, "--out", out, *(start or bare()), *flags)
        assert status == 0, log
        return log

    return train
