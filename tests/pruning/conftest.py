from tests.history.conftest import cache, eager, make_world  # noqa: F401
