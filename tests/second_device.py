"""A stand-in for a GPU, so that CI finds tensors on the wrong device.

Inside `second_device()`, a tensor that is sent to `cuda` stays in the CPU's memory, but its storage is tagged. It then
reports that device, passes the tag on to what is computed from it, and raises where CUDA would. It knows nothing of
CUDA's kernels, rounding, memory or timing.
"""

import contextlib
import threading
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
# These take their device from the first argument alone, or only read the shape of another.
LIKE_FIRST = {"copy_", "expand_as", "view_as", "reshape_as", "is_set_to", "tensor_split", "new_tensor"}
LIKE_FIRST |= {"_has_compatible_shallow_copy_type", "is_same_size", "result_type", "__deepcopy__"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_", "index"}
BUILDING = {"tensor", "as_tensor", "asarray"}
PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            if isinstance(each, Tensor | list | tuple | dict):
                yield from tensors_in(each)


def storage_of(tensor):
    """Views, parameters and `.data` share it, and so share the tag."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def is_there(tensor):
    return getattr(storage_of(tensor), "is_there", False)


def tagged(result, there=True):
    for each in tensors_in(result) if there else ():
        storage_of(each).is_there = True
    return result


def is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cpu", "cuda")))


def mixed(name):
    return RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu in {name}")


class SecondDevice(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.operations = 0
        # Once this is set, all that touches the device raises it, as after a device-side assertion.
        self.fault = None

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", "").partition(".")[0], dict(kwargs or {})
        if name in ("__get__", "__set__"):
            return self.attribute(func, getattr(func.__self__, "__name__", ""), args)
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name in ("to", "cuda", "cpu", "type_as") and isinstance(args[0], Tensor):
            return self.moved(func, name, args, kwargs)
        if name in ("numpy", "__array__") and is_there(args[0]) and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name in ("grad", "backward"):
            return self.differentiated(func, name, args, kwargs)
        kwargs.pop("pin_memory", None)
        there = self.device_of_result(name, args, kwargs)
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
        if there:
            self.use()
            if kwargs.get("generator") is not None:
                raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        result = func(*args, **kwargs)
        if name in BUILDING - {"tensor"} and (there or is_there(result)) and not (there and is_there(result)):
            result = result.clone()  # it may share the memory of what it was built from
        return tagged(result, there)

    def use(self):
        self.operations += 1
        if self.fault:
            raise RuntimeError(self.fault)

    def attribute(self, func, name, args):
        if func.__name__ == "__set__" or not is_there(args[0]):
            return func(*args)
        return PROPERTIES[name] if name in PROPERTIES else tagged(func(*args))

    def moved(self, func, name, args, kwargs):
        tensor, *others = args
        there = {"cuda": True, "cpu": False}.get(name, is_there(tensor))
        for each in (*others, kwargs.get("device")):
            if isinstance(each, Tensor):
                there = is_there(each)
            elif is_device(each):
                there = torch.device(each).type == "cuda"
        if kwargs.get("device") is not None:
            kwargs["device"] = CPU
        result = tensor if name == "cuda" else func(*(CPU if is_device(each) else each for each in args), **kwargs)
        if there or is_there(tensor):
            self.use()
        return tagged(result.clone() if there != is_there(tensor) else result, there)

    def differentiated(self, func, name, args, kwargs):
        """A gradient is where its input is. That of `backward` is tagged when it is read."""
        result = func(*args, **kwargs)
        for gradient, leaf in zip(result, tensors_in(args[1]), strict=True) if name == "grad" else ():
            tagged(gradient, is_there(leaf))
        return result

    def device_of_result(self, name, args, kwargs):
        """Whether it is the second device. Raises if the operands cannot meet."""
        if name in BUILDING:
            return any(map(is_there, tensors_in(args[:1])))
        if name in LIKE_FIRST:
            return isinstance(args[0], Tensor) and is_there(args[0])
        if name in INDEXING:
            return self.device_of_indexed(name, *args[:3])
        operands = list(tensors_in((args, kwargs)))
        if not any(map(is_there, operands)):
            return False
        is_in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        # A CPU's scalar may meet any tensor, but cannot take the result or be stacked.
        takes_scalars = name not in ("stack", "cat") and not (is_in_place and not is_there(operands[0]))
        if any(not is_there(each) and (each.ndim or not takes_scalars) for each in operands):
            raise mixed(name)
        return True

    def device_of_indexed(self, name, tensor, index, value=None):
        """Indices may be on the CPU. So may a value that is put into a plain slice."""
        indices = [each for each in tensors_in(index) if each.ndim]
        if not is_there(tensor) and any(map(is_there, indices)):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        is_advanced = indices or any(
            isinstance(each, list) for each in (index if isinstance(index, tuple) else [index])
        )
        if is_advanced and isinstance(value, Tensor) and value.ndim and is_there(value) != is_there(tensor):
            raise mixed(name)
        return is_there(tensor)


@contextlib.contextmanager
def second_device():
    """Yields the stand-in. Inside another, it yields that one, and mends it afterwards."""
    for mode in (each for each in torch.overrides._get_current_function_mode_stack() if isinstance(each, SecondDevice)):
        try:
            yield mode
        finally:
            mode.fault = None
        return
    mode, run = SecondDevice(), threading.Thread.run

    def run_with_mode(thread):
        with mode:
            run(thread)

    answers = {
        "is_available": True,
        "is_current_stream_capturing": False,
        "get_device_name": "a stand-in",
        "current_device": 0,
        "get_rng_state": torch.zeros(1, dtype=torch.uint8),
    } | dict.fromkeys(["synchronize", "empty_cache", "set_rng_state", "set_per_process_memory_fraction"])
    with contextlib.ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(mock.patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        stream = SimpleNamespace(is_capturing=lambda: False)
        stack.enter_context(mock.patch.object(torch.accelerator, "current_stream", lambda *_: stream))
        stack.enter_context(mock.patch.object(threading.Thread, "run", run_with_mode))
        yield stack.enter_context(mode)
