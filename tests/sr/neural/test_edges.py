import numpy as np
import pytest
from numpy.testing import assert_allclose

from upsight_sink.sr.neural.degradation.edges import FEATURES, edge_profiles

HALO = np.array([100.0] * 14 + [90, 160] + [150] * 14, np.float32)


@pytest.mark.parametrize("turns", range(4))
def test_a_halo_reads_the_same_whichever_way_its_edge_faces(turns):
    profiles = edge_profiles(np.rot90(np.tile(HALO, (9, 1)), turns))
    assert len(profiles) == 4
    middle_row = np.zeros(13)
    middle_row[5:8] = -1 / 7, 1, -1 / 7
    assert_allclose(profiles[:, 13:26] / 3, np.tile(middle_row, (4, 1)), atol=1e-6)


@pytest.mark.parametrize("size", [(1, 1), (2, 64), (64, 64)])
def test_an_even_or_tiny_tile_has_no_edges(size):
    assert edge_profiles(np.full(size, 80, np.float32)).shape == (0, FEATURES)
