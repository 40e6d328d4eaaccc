"""What can be measured without a GPU: how many launches a run makes, and how many bytes they load and store."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from hw_kernels.backends import has_triton

NO_LAUNCH = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view", "_local_scalar_dense", "lift_fresh"}
PARTIAL = {"index", "index_select", "gather", "embedding", "index_put"}  # these touch only some of their first argument


class Traffic(TorchDispatchMode):
    """A Triton kernel's every access is counted. A PyTorch op is one launch, and moves each of its tensors once."""

    def __init__(self) -> None:
        super().__init__()
        self.launches = self.nbytes = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would import its compiler, which takes seconds

    @contextmanager
    def counting(self) -> Iterator[None]:
        with self._counting_kernels() if has_triton() else nullcontext(), self:
            yield

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For work that is ours, and not the model's."""
        before = self.launches, self.nbytes
        yield
        self.launches, self.nbytes = before

    def add(self, launches: int, nbytes: int) -> None:
        self.launches += launches
        self.nbytes += nbytes

    def _counting_kernels(self) -> AbstractContextManager[None]:
        from hw_kernels.cpu.dispatch import launching_with
        from hw_kernels.cpu.traffic import ByteCounter

        def launch(*args: Any, **kwargs: Any) -> None:
            with _disable_current_modes():  # the interpreter does some of its arithmetic with PyTorch
                self.add(1, ByteCounter()(*args, **kwargs))

        return launching_with(launch)

    def __torch_dispatch__(self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, result = op.overloadpacket.__name__.rstrip("_"), op(*args, **(kwargs or {}))
        if name in PARTIAL:
            self.add(1, 2 * size_of(args[2] if name == "index_put" else result))
        elif not (op.is_view or name in NO_LAUNCH):
            self.add(1, size_of((args[1:] if name == "copy" else args, result)))
        return result


def size_of(tensors: Any) -> int:
    """A broadcast tensor counts for no more than its storage."""
    return sum(min(x.nbytes, x.untyped_storage().nbytes()) for x in tree_leaves(tensors) if isinstance(x, Tensor))
