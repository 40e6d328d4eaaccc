import pytest

from cluster import cluster


@pytest.fixture(scope="module")
def slurm():
    """A one-node Slurm, which has room for two jobs of 16 GB at once -> the folder of its logs."""
    with cluster() as folder:
        yield folder
