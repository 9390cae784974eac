import pytest

from distfair.compute import hardware


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not (hardware.gpus() and hardware.can_compile_for_gpu()):
        pytest.skip("needs a GPU and numba-cuda")
    return request.param
