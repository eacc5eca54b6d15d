"""A healthy use of the framework named in the argument."""

import sys

if sys.argv[1] == "torch":
    import torch

    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.Flatten(), torch.nn.Linear(288, 2)).cuda()
    model(torch.ones(4, 3, 8, 8, device="cuda")).sum().backward()
    try:
        torch.empty(1 << 42, device="cuda")
    except torch.OutOfMemoryError:
        torch.cuda.synchronize()
elif sys.argv[1] == "profiler":
    import torch

    ones = torch.ones(99, 99, device="cuda")
    with torch.profiler.profile() as profile:
        (ones @ ones).sum().item()
    assert sum(event.device_time_total for event in profile.key_averages()) > 0
    print("profiled")
elif sys.argv[1] == "cupy":
    import cupy

    assert (cupy.ones((9, 9)) @ cupy.ones((9, 9))).sum() == 729
elif sys.argv[1] == "jax":
    import jax

    assert jax.default_backend() == "gpu"
    assert jax.jit(lambda ones: (ones @ ones).sum())(jax.numpy.ones((9, 9))) == 729
else:
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def double(values):
        at = values + tl.arange(0, 64)
        tl.store(at, tl.load(at) * 2)

    ones = torch.ones(64, device="cuda")
    double[(1,)](ones)
    assert ones.sum().item() == 128
