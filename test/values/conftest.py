import pytest

from .reduce import as_lit_test
from .targets import TARGETS, why_unavailable
from .worker import Worker


def pytest_addoption(parser):
    parser.addoption(
        "--targets",
        help="the targets of the value tests, such as cpu,cuda; these fail if they cannot run",
    )


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("targets", None)
        metafunc.parametrize("target", chosen.split(",") if chosen else TARGETS, indirect=True)


@pytest.fixture(scope="session")
def target(request):
    if reason := why_unavailable(request.param):
        give_up = pytest.fail if request.config.getoption("targets", None) else pytest.skip
        give_up(f"{request.param} cannot run here: {reason}")
    return request.param


@pytest.fixture(scope="session")
def worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.fixture
def expect_pass(worker):
    def expect_pass(case, target):
        if failure := worker.check(case, target):
            lit_test = as_lit_test(case, target, failure).splitlines()
            shown = "\n".join(line[:400] for line in lit_test)
            pytest.fail(f"{failure.message}\n\n{shown}", pytrace=False)

    return expect_pass
