"""The ops that only training calls: backward passes, the loss, and the optimiser.

A name that starts with d is a gradient: dx says how fast the loss changes with each element of x. A backward op turns
the gradient of an op's output into the gradients of its inputs. It must give what autograd gives for the op's
reference, and the tests check each formula here against autograd. `rms_norm_backward` is among the workshops' ops.
"""

import torch
from torch import Tensor

from scratch_reference.attention import attention_scores, softmax
from scratch_reference.fusions import Part
from scratch_reference.precision import widen
from scratch_reference.rotary import rope


def swiglu_backward(dy: Tensor, x: Tensor) -> Tensor:
    """The gradient of y = swiglu(x).   dy [..., width], x [..., 2 × width] -> dx [..., 2 × width]"""
    gate, up = widen(x).chunk(2, dim=-1)
    s = torch.sigmoid(gate)
    dgate, dup = dy * up * (s + gate * s * (1 - s)), dy * gate * s
    return torch.cat([dgate, dup], dim=-1).to(x.dtype)


def rope_backward(dy: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """The gradient of y = rope(x, cos, sin, interleaved) is dy, rotated back by the same angles.

    dy [batch, tokens, heads, width], cos and sin [batch, tokens, pairs] -> dx [batch, tokens, heads, width]
    """
    return rope(dy, cos, -sin, interleaved)


def linear_backward(dy: Tensor, x: Tensor, weight: Tensor, scale: float = 1.0) -> tuple[Tensor, Tensor]:
    """The gradients of y = x · weightᵀ · scale.

    dy [..., N], x [..., K], weight [N, K] -> dx [..., K], dweight [N, K]
    """
    N, K = weight.shape
    dx, dweight = dy @ weight, dy.reshape(-1, N).T @ x.reshape(-1, K)
    return dx * scale, dweight * scale


def attention_with_lse(
    q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False, *, attention: Part
) -> tuple[Tensor, Tensor]:
    """`attention`, and the log-sum-exp of each query's scores. That is −inf for a query that sees no key.

    q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv]
    -> out [batch, queries, heads, Dv], fp32 lse [batch, heads, queries]
    """
    return attention(q, k, v, scale, causal), attention_scores(q, k, scale, causal).logsumexp(dim=-1)


def attention_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, scale: float, causal: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of q, k and v, where `out` and `lse` are the results of `attention_with_lse`.

    dout and out [batch, queries, heads, Dv], fp32 lse [batch, heads, queries], q, k and v as in `attention`
    -> dq [batch, queries, heads, D], dk [batch, keys, kv_heads, D], dv [batch, keys, kv_heads, Dv]
    """
    scores = attention_scores(q, k, scale, causal)
    p = (scores - lse[..., None]).exp().masked_fill(scores.isneginf(), 0)
    delta = (widen(dout) * out).sum(dim=-1).transpose(1, 2)  # this equals the sum of p · dp over the keys
    dp = attention_scores(dout, v, 1.0)
    ds = p * (dp - delta[..., None]) * scale

    # h is a key head, and g counts the query heads that share it. The gradients of k and v add up over g.
    p, ds = (x.unflatten(1, (k.shape[2], -1)) for x in (p, ds))
    grouped_q, grouped_dout = (widen(x).unflatten(2, (k.shape[2], -1)) for x in (q, dout))
    dq = torch.einsum("bhgqk,bkhd->bqhgd", ds, widen(k)).flatten(2, 3)
    dk = torch.einsum("bhgqk,bqhgd->bkhd", ds, grouped_q)
    dv = torch.einsum("bhgqk,bqhgd->bkhd", p, grouped_dout)
    return dq.to(q.dtype).contiguous(), dk.to(k.dtype).contiguous(), dv.to(v.dtype).contiguous()


def linear_cross_entropy(
    x: Tensor, weight: Tensor, targets: Tensor, scale: float = 1.0
) -> tuple[Tensor, Tensor, Tensor]:
    """Each token's loss, from the logits x · weightᵀ · scale, and the gradients of the mean of those losses.

    x [tokens, K], weight [vocabulary, K], targets [tokens]
    -> fp32 losses [tokens], dx [tokens, K], dweight [vocabulary, K]

    The loss is the last step of the forward pass, so this one op can begin the backward pass too. Every target is an
    index into the vocabulary.
    """
    logits = widen(x) @ widen(weight).T * scale
    is_target = torch.arange(len(weight), device=x.device) == targets[:, None]
    losses = logits.logsumexp(dim=-1) - logits.where(is_target, 0).sum(dim=-1)
    dlogits = (softmax(logits) - is_target.to(logits.dtype)) / len(x)
    dx, dweight = linear_backward(dlogits, widen(x), widen(weight), scale)
    return losses, dx.to(x.dtype), dweight.to(weight.dtype)


def adamw(
    weight: Tensor,
    gradient: Tensor,
    m: Tensor,
    v: Tensor,
    step: int,
    lr: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    decay: float = 0.01,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of the optimiser. m and v are running means of the gradient and of its square. Steps count from 1.

    fp32 weight, m and v [n], gradient [n] -> fp32 weight [n], fp32 m [n], fp32 v [n]
    """
    m = beta1 * m + (1 - beta1) * widen(gradient)
    v = beta2 * v + (1 - beta2) * widen(gradient).square()
    direction = m / (1 - beta1**step) / ((v / (1 - beta2**step)).sqrt() + eps)
    return weight - lr * (direction + decay * weight), m, v
