from tests.access import ANYONE, Page


def pages(world):
    yield Page("health", ANYONE)
