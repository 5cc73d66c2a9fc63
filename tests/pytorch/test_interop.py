"""CPU tensors of PyTorch and JAX go in without a copy, and results go back without one."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import stridekit as sk


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def address(array):
    return array.__array_interface__["data"][0]


def test_a_torch_tensor_is_read_in_place(torch):
    tensor = torch.arange(24.0).reshape(2, 3, 4).permute(2, 0, 1)[1:]
    read = []
    sk.register_backend("spy", np.ndarray).primitives.update(sk.get_backend("numpy").primitives)
    try:
        with sk.use_backend("spy") as spy:
            spy.primitive("copy", replace=True)(lambda pairs, _: read.extend(source.numpy() for _, source in pairs))
            sk.copy(tensor)
    finally:
        sk.unregister_backend("spy")
    assert [(address(array), array.strides) for array in read] == [(tensor.data_ptr(), (4, 48, 16))]


def test_ops_on_torch_tensors_agree_with_torch(torch):
    tensor, index = torch.arange(48.0).reshape(4, 3, 4).transpose(1, 2), torch.tensor([2, 0])
    assert torch.equal(torch.from_numpy(sk.pixel_shuffle(tensor, 2)), torch.pixel_shuffle(tensor, 2))
    assert torch.equal(torch.from_numpy(sk.index_select(tensor, 1, index)), tensor.index_select(1, index))
    assert torch.equal(torch.from_numpy(sk.cat([tensor, tensor], -1)), torch.cat([tensor, tensor], -1))


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("way", ["from_numpy", "from_dlpack"])
def test_a_result_goes_to_torch_in_place_and_stays_alive(torch, way, rows):
    x = np.arange(rows * 500, dtype=np.float32).reshape(rows, 500)
    result = sk.transpose_copy(x, 0, 1)
    tensor = getattr(torch, way)(result)
    assert tensor.data_ptr() == address(result)
    del result
    sk.transpose_copy(-x, 0, 1)  # It would be given the same memory, if that were free.
    np.testing.assert_array_equal(tensor.numpy(), x.T)


def test_out_fills_a_torch_tensor(torch):
    tensor = torch.zeros(3, 2, dtype=torch.int64)
    sk.transpose_copy(np.arange(6).reshape(2, 3), 0, 1, out=tensor)
    assert tensor.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_jax_arrays_go_in_and_results_go_back_in_place():
    # In a process of its own: once JAX has started its threads it warns at every fork, and other tests fork.
    pytest.importorskip("jaxlib")
    code = """
        import tracemalloc
        import jax
        import numpy as np
        import stridekit as sk

        jax.config.update("jax_platforms", "cpu")
        array = jax.numpy.arange(2.0**22).reshape(2048, 2048).block_until_ready()
        sk.index_select(array + 1, 0, [0])  # Whatever loads on first use is not to be counted.
        tracemalloc.start()
        rows = sk.index_select(array, 0, [5, 1])
        assert tracemalloc.get_traced_memory()[1] < array.nbytes // 16
        assert rows[:, 0].tolist() == [5 * 2048, 2048]
        assert np.asarray(array).ctypes.data == array.unsafe_buffer_pointer()

        result = sk.transpose_copy(array, 0, 1, out=sk.empty(array.shape))  # JAX shares only aligned memory.
        back = jax.numpy.from_dlpack(result)
        assert back.unsafe_buffer_pointer() == result.ctypes.data
        assert (back == array.T).all()
        assert (jax.numpy.from_dlpack(rows) == rows).all()
    """
    subprocess.run([sys.executable, "-P", "-c", textwrap.dedent(code)], check=True)
