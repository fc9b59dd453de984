"""Tests run the kernels with their indexes checked."""

import numpy as np
import pytest

from abstats.engine.ordering import _scatter as scatter


def test_a_kernel_that_writes_out_of_range_fails():
    room = np.zeros(2)  # so that an unchecked write harms nothing
    with pytest.raises(IndexError):
        scatter(np.ones(1), np.array([1]), room[:1])
