"""What the workspace tests share."""

import pytest

on_both_stores = pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)
