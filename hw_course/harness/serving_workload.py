"""What is run when a server is measured: many requests of unequal lengths, which all arrive at once."""

from dataclasses import dataclass
from heapq import heappop, heappush
from random import Random

import numpy as np

from hw_course.harness.machine import Ceilings
from hw_course.harness.model_workload import TextWorkload
from hw_kernels.plan import Ops, Plan
from hw_llm_decode.feed_forward import Mixture
from hw_llm_decode.model import Decoder


@dataclass(eq=False)
class ServingWorkload(TextWorkload):
    """`limit` requests of random tokens. Each length is drawn from a tenth of its maximum up to that maximum."""

    def prepare(self) -> None:
        self.check_context()
        vocabulary, count, random = range(self.weights.checkpoint.config["vocab_size"]), self.limit or 1, Random(0)

        def length(most: int) -> int:
            return random.randint(max(most // 10, 1), most)

        self.prompts = [random.choices(vocabulary, k=length(self.prompt_tokens)) for _ in range(count)]
        self.lengths = [length(self.new_tokens) for _ in range(count)]

    def tables(self, plan: Plan) -> list[Ops]:
        return [*super().tables(plan), plan.server_table]

    def rows_by_step(self) -> np.ndarray:
        """How many requests each decode step holds, if a request takes a seat as soon as one is free."""
        free_at, rows = [0] * self.batch, np.zeros(sum(self.lengths), int)
        for length in self.lengths:
            start = heappop(free_at)
            rows[start : start + length - 1] += 1  # the first token comes from the prompt's pass
            heappush(free_at, start + length - 1)
        return rows[rows > 0]

    def floor_ms(self, decoder: Decoder, ceilings: Ceilings) -> float:
        """Each step reads its weights and its requests' cache once. The prompts cost only their matrix products.

        The floor assumes that tokens choose their experts evenly.
        """
        mixtures = [block.feed_forward for block in decoder.blocks if isinstance(block.feed_forward, Mixture)]
        stacks = [x[: m.experts.routed] for m in mixtures for x in (*m.gate_up[:2], *m.down[:2]) if x is not None]
        routed = sum(stack.nbytes for stack in stacks)
        share = mixtures[0].experts.routing.top_k / mixtures[0].experts.routed if mixtures else 0
        copies = sum(x.nbytes for key, x in self.weights.made.items() if key.endswith(("key_up", "expansion")))
        always = self.weights.nbytes - routed - copies - (0 if decoder.config.tied else decoder.table.nbytes)
        weight_bytes = (always + routed * (1 - (1 - share) ** self.rows_by_step())).sum()

        cached = sum(sum(range(len(p), len(p) + n - 1)) for p, n in zip(self.prompts, self.lengths, strict=True))
        row_bytes = sum(block.attention.cache_width for block in decoder.blocks) * self.weights.dtype.itemsize
        matrix = decoder.blocks[0].attention.output.values  # with four-bit weights, this counts too few products
        products = (always - decoder.head.nbytes + routed * share) / matrix.itemsize * sum(map(len, self.prompts))
        return ceilings.floor_ms(weight_bytes + cached * row_bytes, 0) + ceilings.floor_ms(0, 2 * products, matrix)
