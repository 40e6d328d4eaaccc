"""A function for each picture of the chapters. The inputs are the chapter's, and the references work out the rest."""

import math

import torch
from canvas import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, Canvas, Point, label

from scratch_reference.activations import gelu, swiglu
from scratch_reference.attention import attention_scores, softmax, weighted_sum
from scratch_reference.dense import linear
from scratch_reference.fp8 import FP8, cast_back, cast_per_token
from scratch_reference.moe import Routing, grouped_linear, moe_expand, moe_map, moe_reduce, route
from scratch_reference.norms import layer_norm, rms_norm
from scratch_reference.rotary import rope

EXPERTS = BLUE, ORANGE, PURPLE, GREEN
SHARES = torch.tensor([[0.6, 0.2, 0.1, 0.1], [0.1, 0.2, 0.1, 0.6], [0.15, 0.6, 0.1, 0.15]])
TOKENS = "ABC"


def model() -> Canvas:
    c = Canvas(270)
    c.grid(20, 30, [["The", "sky", "is"]], GREY, cell=(38, 30))
    c.text(144, 45, "the prompt's tokens", GREY, "start")
    c.arrow((77, 62), (77, 130))
    c.box(32, 132, 90, 36, GREEN, "embedding")
    c.box(140, 84, 452, 122, BLACK)
    c.text(366, 190, "one layer, of many: each half adds to the token's row", GREY)
    for source, x, name in (122, 170, "attention"), (360, 388, "MLP"):
        c.arrow((source, 150), (x, 150))
        c.box(x, 132, 52, 36, ORANGE, "norm")
        c.arrow((x + 52, 150), (x + 70, 150))
        c.box(x + 70, 132, 78, 36, BLUE, name)
        c.arrow((x + 148, 150), (x + 166, 150))
        c.circle(x + 178, 150, 12, BLACK, "+")
        c.arrow((x - 17, 150), (x - 17, 114), (x + 178, 114), (x + 178, 138))
        c.text(x + 82, 101, "residual", GREY)
    c.arrow((578, 150), (616, 150))
    c.box(616, 126, 120, 48, GREEN, "norm, then\na matmul")
    c.arrow((676, 174), (676, 214))
    c.text(686, 193, "logits", GREY, "start")
    c.grid(586, 216, [["red", "blue", "cat", "…"]], lambda _, j: PURPLE if j == 1 else GREY)
    c.arrow((584, 231), (77, 231), (77, 170), colour=PURPLE)
    c.text(330, 247, "a decode step: the token with the best score goes round in its turn", PURPLE)
    return c


def norms() -> Canvas:
    c, x, gain = Canvas(250), torch.tensor([[1.0, 1, 7, 7]]), torch.ones(4)
    c.title(24, 26, "A norm needs the whole row")
    c.grid(125, 56, x, BLUE)
    c.text(113, 71, "x", GREY, "end")
    c.arrow((190, 90), (110, 150))
    c.arrow((220, 90), (300, 150))
    c.grid(24, 182, rms_norm(x, gain, 0), ORANGE, "rms_norm")
    c.grid(226, 182, layer_norm(x, gain, 0 * gain, 0), GREEN, "layer_norm")

    c.title(450, 26, "An activation needs one number")
    xs = torch.linspace(-4, 3, 57, dtype=torch.float64)
    c.arrow((450, 190), (742, 190))
    c.arrow((614, 222), (614, 52))
    for tick in -3, -2, -1, 1, 2:
        c.line((614 + 40 * tick, 187), (614 + 40 * tick, 193))
        c.text(614 + 40 * tick, 216, label(tick), GREY)
    silu = swiglu(torch.cat([xs, torch.ones_like(xs)]))
    for ys, colour, name, y in (gelu(xs), BLUE, "GELU", 80), (silu, PURPLE, "SiLU", 104):
        c.line(*zip((614 + 40 * xs).tolist(), (190 - 40 * ys).tolist(), strict=True), colour=colour, width=2.5)
        c.line((470, y), (494, y), colour=colour, width=2.5)
        c.text(502, y, name, colour, "start")
    return c


def gemm() -> Canvas:
    c = Canvas(215)
    x, weight = torch.tensor([[1, 2, 3], [0, 1, 0]]), torch.tensor([[1, 0, 0], [1, 1, 1], [2, 0, 1], [0, -1, 1]])
    c.grid(100, 76, x, lambda i, _: BLUE if i == 0 else GREY, "x  [M, K]")
    c.text(92, 91, "a token", BLUE, "end")
    c.text(255, 106, "with", GREY)
    c.grid(290, 46, weight, lambda i, _: ORANGE if i == 2 else GREY, "weight  [N, K]")
    c.arrow((430, 106), (510, 106))
    c.grid(530, 76, linear(x.float(), weight.float()), lambda *at: GREEN if at == (0, 2) else GREY, "out  [M, N]")
    c.text(380, 192, "out[m, n] is row m of x, dotted with row n of the weight")
    return c


def roofline() -> Canvas:
    c, bandwidth, rate = Canvas(310), 3, 800  # TB/s and TFLOP/s

    def on_roof(intensity: float) -> Point:
        return 130 + 165 * math.log10(intensity), 250 - 68 * math.log10(min(rate, bandwidth * intensity))

    c.arrow((90, 250), (730, 250))
    c.arrow((90, 250), (90, 24))
    for power in range(4):
        c.line((on_roof(10**power)[0], 250), (on_roof(10**power)[0], 255))
        c.text(on_roof(10**power)[0], 266, f"{10**power:,}", GREY)
        c.line((85, 250 - 68 * power), (90, 250 - 68 * power))
        c.text(80, 250 - 68 * power, f"{10**power:,}", GREY, "end")
    c.text(410, 290, "arithmetic intensity: FLOPs for each byte", GREY)
    c.text(102, 30, "the most TFLOP/s", GREY, "start")
    c.line(on_roof(0.6), on_roof(rate / bandwidth), colour=BLUE, width=3)
    c.line(on_roof(rate / bandwidth), on_roof(4000), colour=ORANGE, width=3)
    c.text(300, 118, "memory-bound", BLUE, "end")
    c.text(630, 32, "compute-bound", ORANGE)
    for m, name in (1, "1 token"), (32, "32 tokens"), (2048, "2,048 tokens"):
        x, y = on_roof(m * 2048 * 2048 / (2 * m * 2048 + 2048 * 2048))
        c.circle(x, y, 5, BLACK)
        c.text(x + 4, y + 19, name, anchor="start")
    return c


def rotation() -> Canvas:
    c, step = Canvas(290), math.pi / 4
    c.title(24, 26, "Move both tokens on: the angle between them stays")
    for x, first in (112, 0), (312, 2):
        c.circle(x, 142, 72, GREY)
        for name, position, colour in ("k", first, ORANGE), ("q", first + 1, BLUE):
            angle = torch.full((1, 1, 1), position * step)
            a, b = rope(torch.tensor([[[[1.0, 0]]]]), angle.cos(), angle.sin()).flatten().tolist()
            c.arrow((x, 142), (x + 72 * a, 142 - 72 * b), colour=colour, width=3)
            c.text(x + 84 * a, 142 - 84 * b, name, colour)
            c.text(x, 238 + 20 * (position - first), f"{name} at position {position}", colour)

    c.title(480, 26, "Two ways to pair channels")
    for y, name, pairs, drop in (
        (86, "half-split", [(0, 3), (1, 4), (2, 5)], 10),
        (196, "interleaved", [(0, 1), (2, 3), (4, 5)], 0),
    ):
        c.text(600, y - 15, name, GREY)
        for n, (pair, colour) in enumerate(zip(pairs, (BLUE, ORANGE, GREEN), strict=True)):
            for channel in pair:
                c.grid(480 + 40 * channel, y, [[channel]], colour)
            (left, right), low = (500 + 40 * channel for channel in pair), y + 42 + n * drop
            c.line((left, y + 30), (left, low), (right, low), (right, y + 30), colour=colour)
    return c


def attention() -> Canvas:
    c = Canvas(266)
    q = k = torch.tensor([[1.0, 0], [0, 1], [1, 1]])
    v = torch.tensor([[12.0, 0], [0, 12], [8, 4]])
    scores = attention_scores(q[None, :, None], k[None, :, None], 1, causal=True)
    shares = softmax(scores * math.log(2))
    c.grid(118, 42, k.T, ORANGE, "keys, as columns")
    c.grid(26, 114, q, BLUE, "queries")
    c.grid(118, 114, scores[0, 0], lambda i, j: PURPLE if j <= i else GREY)
    c.text(178, 222, "dot products;\nthe future is masked", GREY)
    c.arrow((248, 159), (326, 159))
    c.text(286, 124, "scale,\nsoftmax", GREY)
    c.grid(336, 114, shares[0, 0].double().round(decimals=2), lambda i, j: PURPLE if j <= i else GREY, "shares")
    c.text(396, 222, "each row\nsums to 1", GREY)
    c.text(478, 159, "×")
    c.grid(500, 114, v, GREEN, "values")
    c.text(614, 159, "=")
    c.grid(648, 114, weighted_sum(shares, v[None, :, None])[0, :, 0], BLUE, "out")
    c.text(688, 222, "a row for\neach token", GREY)
    c.text(740, 50, "Flash attention never stores\nthe two purple squares.", PURPLE, "end")
    return c


def routing() -> Canvas:
    c = Canvas(280)
    _, experts = route(SHARES.log(), None, Routing(top_k=2))
    positions, starts, counts = moe_map(experts, len(EXPERTS))
    c.grid(46, 100, SHARES, lambda t, e: EXPERTS[e] if e in experts[t] else GREY, "a score for each expert", (44, 30))
    c.arrow((232, 145), (290, 145))
    c.text(260, 130, "route", GREY)
    c.grid(300, 100, experts, lambda t, slot: EXPERTS[experts[t, slot]], "experts")
    c.arrow((390, 145), (466, 145))
    c.text(426, 130, "moe_map", GREY)
    for t, token in enumerate(TOKENS):
        c.text(30, 115 + 30 * t, token)
        for expert, row in zip(experts[t].tolist(), positions[t].tolist(), strict=True):
            c.grid(500, 56 + 30 * row, [[token]], EXPERTS[expert], cell=(80, 30))
            c.text(486, 71 + 30 * row, str(row), GREY)
    c.text(540, 40, "rows, by expert", GREY)
    for expert, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True)):
        if count:
            c.line((590, 60 + 30 * start), (590, 52 + 30 * (start + count)), colour=EXPERTS[expert], width=3)
            c.text(600, 56 + 30 * start + 15 * count, f"expert {expert}, from row {start}", EXPERTS[expert], "start")
        else:
            c.text(600, 256, f"expert {expert} has no rows", EXPERTS[expert], "start")
    return c


def grouped() -> Canvas:
    c, x = Canvas(270), torch.tensor([[4.0, 0], [0, 4], [5, 5]])
    shares, experts = route(SHARES.log(), None, Routing(top_k=2, normalize=True))
    positions, starts, counts = moe_map(experts, len(EXPERTS))
    rows = moe_expand(x, positions)
    y = grouped_linear(rows, torch.stack([(e + 1) * torch.eye(2) for e in range(4)]), starts, counts)
    owners = torch.repeat_interleave(counts).tolist()
    c.grid(40, 95, x, GREY, "tokens")
    c.grid(196, 50, rows, lambda row, _: EXPERTS[owners[row]], "rows")
    c.grid(476, 50, y, lambda row, _: EXPERTS[owners[row]], "products")
    c.grid(640, 95, moe_reduce(y, positions, shares), GREY, "out")
    for t, token in enumerate(TOKENS):
        c.text(26, 110 + 30 * t, token)
        c.text(734, 110 + 30 * t, token)
        for row, offset in zip(sorted(positions[t].tolist()), (-6, 6), strict=True):
            c.arrow((122, 110 + 30 * t), (195, 65 + 30 * row), colour=EXPERTS[owners[row]])
            c.arrow((558, 65 + 30 * row), (639, 110 + 30 * t + offset), colour=EXPERTS[owners[row]])
    for expert in sorted(set(owners)):
        middle = 50 + 30 * int(starts[expert]) + 15 * int(counts[expert])
        c.arrow((280, middle), (472, middle), colour=EXPERTS[expert])
        c.box(314, middle - 14, 124, 28, EXPERTS[expert], f"expert {expert}'s weight")
    for at, op in (158, "moe_expand"), (376, "grouped_linear"), (598, "moe_reduce"):
        c.text(at, 250, op)
    return c


def absorbing() -> Canvas:
    c = Canvas(330)
    latents, up, q = (
        torch.tensor([[1.0, 0], [0, 1], [1, 1]]),
        torch.tensor([[1.0, 2], [0, 1]]),
        torch.tensor([[1.0, -1]]),
    )
    keys, absorbed = linear(latents, up), linear(q, up.T)
    for y, title, before, step, after, other, scores in (
        (70, "Expanded: a product for every cached token", (latents, ORANGE, "latents"), "@ W.T",
         (keys, GREEN, "keys"), (q, BLUE, "query"), linear(q, keys)),
        (226, "Absorbed: one product, however long the text", (q, BLUE, "query"), "@ W",
         (absorbed, GREEN, "absorbed query"), (latents, ORANGE, "latents"), linear(absorbed, latents)),
    ):  # fmt: skip
        c.title(24, y - 44, title)
        for x, (rows, colour, name) in (40, before), (230, after), (420, other), (600, (scores, PURPLE, "scores")):
            c.grid(x, y + 45 - 15 * len(rows), rows, colour, name)
        c.arrow((132, y + 45), (218, y + 45))
        c.text(175, y + 30, step)
        c.text(365, y + 45, "dotted with", GREY)
        c.arrow((512, y + 45), (588, y + 45))
    return c


def pages() -> Canvas:
    c, page_size = Canvas(240), 2
    texts = ("A", 3, [2, 0], BLUE), ("B", 4, [3, 5], ORANGE)
    for page in range(6):
        c.grid(44 + 118 * page, 150, [["?"] * page_size], GREY)
        c.text(84 + 118 * page, 196, f"page {page}", GREY)
    for b, (name, length, table, colour) in enumerate(texts):
        left = 162 + 330 * b
        c.text(left + 40, 28, f"block table of text {name}, which has {length} tokens", colour)
        c.grid(left, 44, [table], colour)
        for entry, page in enumerate(table):
            c.arrow((left + 20 + 40 * entry, 75), (84 + 118 * page, 147), colour=colour)
        for t in range(length):
            c.grid(44 + 118 * table[t // page_size] + 40 * (t % page_size), 150, [[f"{name}{t}"]], colour)
    c.text(380, 222, "? may hold anything, even NaN", GREY)
    return c


def fp8() -> Canvas:
    c = Canvas(270)
    c.title(24, 26, "Every e4m3 number from 16 up: eight to each doubling")
    numbers = torch.arange(127, dtype=torch.uint8).view(FP8).float()
    c.line((24, 70), (736, 70))
    for number in numbers[numbers >= 16].tolist():
        x, named = 20 + 1.56 * number, number in (16, 32, 64, 128, 256, 448)
        c.line((x, 52 if named else 60), (x, 70), colour=ORANGE)
        c.text(x, 86, label(number) if named else "", GREY)

    c.title(24, 132, "A block, there and back")
    block = torch.tensor([[7, 1, 0.3, -2.2]])
    values, scales = cast_per_token(block)
    back, stretch = cast_back(values, scales, 1, 128, torch.float32), label(1 / scales.item())
    c.grid(24, 184, block, BLUE, "fp32", (40, 30))
    c.grid(258, 184, values.float(), ORANGE, "fp8", (44, 30))
    c.grid(508, 184, back, GREEN, "what they stand for", (57, 30))
    for x, words in (190, f"× {stretch}\nand round"), (440, f"× scale\n= 1/{stretch}"):
        c.arrow((x, 199), (x + 62, 199))
        c.text(x + 31, 222, words, GREY)
    return c


DRAWINGS = model, norms, gemm, roofline, rotation, attention, routing, grouped, absorbing, pages, fp8
