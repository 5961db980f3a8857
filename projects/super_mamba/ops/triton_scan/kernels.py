"""The scan's GPU kernels.

Time is cut into chunks that a warp holds in registers, and runs of chunks form segments, enough to fill the chip.
`summarise` finds what each segment adds to the state, so that the program of every later segment can work out the state
that enters it. `forward` and `backward` then walk their segments at once.

A reversed direction has the same segments as its forward twin, in the opposite order. In a cross scan one program
walks both and so owns its pixels; the rows and the columns take one `turn` each, and add into the same output.
"""

import triton
import triton.language as tl

from .tiles import (
    CHUNK,
    LOG2_E,
    addresses,
    as_rows,
    as_tile,
    chunk_pixels,
    load_shared,
    load_tile,
    matmul,
    only_if,
    select,
    shared_rows,
    softplus,
    sum_into_column,
)

_NOT_SPECIALISED = ["segments", "span", "turn"]


@triton.jit
def _program(segments: tl.tensor, SLOTS: tl.constexpr, E: tl.constexpr, BLOCK: tl.constexpr) -> tl.tuple:
    """This program's image, slot, segment, block of channels, those channels, and which of them exist."""
    blocks: tl.constexpr = (E + BLOCK - 1) // BLOCK
    index = tl.program_id(0)
    block, segment, chain = index % blocks, index // blocks % segments, (index // blocks // segments).to(tl.int64)
    channels = block * BLOCK + tl.arange(0, BLOCK)
    wanted = tl.full([BLOCK], True, tl.int1) if E % BLOCK == 0 else channels < E
    return chain // SLOTS, chain % SLOTS, segment, block, channels, wanted


@triton.jit
def _chunks(segment: tl.tensor, span: tl.tensor, k: tl.tensor, length: tl.tensor, WAYS: tl.constexpr) -> tl.tuple:
    """The start and stop of a segment's chunks, counted along direction k, and whether k is reversed."""
    chunks = tl.cdiv(length, CHUNK)
    start, stop = segment * span, tl.minimum(segment * span + span, chunks)
    reverse = 2 * (k % WAYS) >= WAYS
    return tl.where(reverse, chunks - stop, start), tl.where(reverse, chunks - start, stop), reverse


@triton.jit
def _per_channel(
    parameter: tl.tensor, k: tl.tensor, channels: tl.tensor, wanted: tl.tensor, E: tl.constexpr
) -> tl.tensor:
    if parameter is None:
        values = tl.zeros(channels.shape, tl.float32)
    else:
        values = tl.load(parameter + k * E + channels, wanted, 0.0).to(tl.float32)
    return values


@triton.jit
def _step_weights(
    weight: tl.tensor, k: tl.tensor, channels: tl.tensor, wanted: tl.tensor, E: tl.constexpr, R: tl.constexpr
) -> tl.tensor:
    """[R padded for the tensor cores, BLOCK]"""
    ranks = tl.arange(0, _padded(R))[:, None]
    if R == 0:
        values = tl.zeros([_padded(R), channels.shape[0]], tl.float32)
    else:
        values = tl.load(weight + (k * R + ranks) * E + channels[None, :], (ranks < R) & wanted[None, :], 0.0)
    return values.to(tl.float32)


@triton.constexpr_function
def _padded(size: int, least: int = 16) -> int:
    return max(1 << (size - 1).bit_length(), least)


@triton.jit
def _steps(
    delta: tl.tuple, weights: tl.tensor, bias: tl.tensor, pixels: tl.tensor, exists: tl.tensor, channels: tl.tensor,
    mask: tl.tensor, R: tl.constexpr, SOFTPLUS: tl.constexpr, BF16: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """The step sizes, their slopes, and delta as loaded. A missing pixel's step is 0, which leaves the state alone."""
    if R == 0:
        loaded = load_tile(delta, pixels, channels, mask)
        step = loaded
    else:
        ranks = tl.arange(0, _padded(R))
        loaded = load_tile(delta, pixels, ranks, exists[:, None] & (ranks < R)[None, :])
        step = matmul(loaded, weights, tl.zeros(mask.shape, tl.float32), BF16)
    step, slope = step + bias[None, :], tl.full(mask.shape, 1.0, tl.float32)
    if SOFTPLUS:
        step, slope = softplus(step)
    return tl.where(mask, step, 0.0), tl.where(mask, slope, 0.0), loaded


@triton.jit
def _fetch(
    n: tl.tensor, rates: tl.tensor, state: tl.tensor, B: tl.tuple, C: tl.tuple, pixels: tl.tensor, exists: tl.tensor,
    wanted: tl.tensor, started: tl.tensor, E: tl.constexpr, N: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """State n's A, its value (0 unless `started`), and its B and C. Loops fetch one state ahead, to hide the wait."""
    wanted = only_if(n < N, wanted)
    value = tl.load(state + n * E, only_if(started, wanted), 0.0)
    return tl.load(rates + n, wanted, 0.0).to(tl.float32), value, load_shared(B, C, pixels, n, only_if(n < N, exists))


@triton.jit
def _carry_in(
    destination: tl.tensor, summaries: tl.tensor, A: tl.tensor, segment: tl.tensor, segments: tl.tensor,
    from_end: tl.tensor, channels: tl.tensor, wanted: tl.tensor, E: tl.constexpr, N: tl.constexpr,
) -> None:  # fmt: skip
    """Store the [N, BLOCK] that all segments before this one (or after it, `from_end`) pass into it."""
    sizes = tl.arange(0, _padded(N, 1))[:, None]
    mask, cells = (sizes < N) & wanted[None, :], sizes * E + channels[None, :]
    rates = tl.load(A + channels[None, :] * N + sizes, mask, 0.0).to(tl.float32) * LOG2_E
    carried = tl.zeros(mask.shape, tl.float32)
    for index in tl.range(tl.where(from_end, segments - 1 - segment, segment), loop_unroll_factor=4):
        summary = summaries + tl.where(from_end, segments - 1 - index, index) * ((2 * N + 1) * E)
        elapsed = tl.load(summary + N * E + channels[None, :] + 0 * sizes, mask, 0.0)  # in the tile's own layout
        carried = tl.exp2(rates * elapsed) * carried + tl.load(summary + cells, mask, 0.0)
    tl.store(destination + cells, carried, mask)


@triton.jit(do_not_specialize=_NOT_SPECIALISED)
def summarise(
    values: tl.tuple, coefficients: tl.tuple, delta: tl.tuple, A: tl.tensor, bias: tl.tensor, weight: tl.tensor,
    orders: tl.tensor, summaries: tl.tensor, length: tl.tensor, segments: tl.tensor, span: tl.tensor,
    K: tl.constexpr, E: tl.constexpr, N: tl.constexpr, R: tl.constexpr, WAYS: tl.constexpr, SOFTPLUS: tl.constexpr,
    BF16: tl.constexpr, BLOCK: tl.constexpr, BACKWARD: tl.constexpr,
) -> None:  # fmt: skip
    """Each segment's N rows of what it passes on when it starts from zero, and a row of its summed steps.

    Forward, `values` and `coefficients` are u and B, and the state is passed on. Backward, they are the output's
    gradient and C, and the state's gradient is passed back.
    """
    image, k, segment, _, channels, wanted = _program(segments, K, E, BLOCK)
    values = select(values, image, 0 if WAYS == 4 else k)
    coefficients, delta = select(coefficients, image, k), select(delta, image, k)
    weights, bias = _step_weights(weight, k, channels, wanted, E, R), _per_channel(bias, k, channels, wanted, E)
    start, stop, _ = _chunks(segment, span, k, length, WAYS)
    summary = summaries + ((image * K + k) * segments + segment) * ((2 * N + 1) * E) + channels
    rates, elapsed = A + (k * E + channels) * N, tl.zeros([BLOCK], tl.float32)
    for index in range(stop - start):
        tl.debug_barrier()  # this chunk reads what the last one stored
        pixels, exists = chunk_pixels(orders, k % WAYS, stop - 1 - index if BACKWARD else start + index, length, WAYS)
        mask = exists[:, None] & wanted[None, :]
        ahead = _fetch(0, rates, summary, coefficients, coefficients, pixels, exists, wanted, index > 0, E, N)
        tile = load_tile(values, pixels, channels, mask)
        step, _slope, _loaded = _steps(delta, weights, bias, pixels, exists, channels, mask, R, SOFTPLUS, BF16)
        steps, inputs = as_rows(step), as_rows(tile)
        for t in tl.static_range(CHUNK):
            elapsed += steps[t]
        for n in range(N):
            rate, passed, shared = ahead[0] * LOG2_E, ahead[1], shared_rows(ahead[2], BLOCK)
            ahead = _fetch(n + 1, rates, summary, coefficients, coefficients, pixels, exists, wanted, index > 0, E, N)
            if BACKWARD:
                for t in tl.static_range(CHUNK - 1, -1, -1):
                    passed = tl.exp2(steps[t] * rate) * (passed + inputs[t] * shared[t])
            else:
                for t in tl.static_range(CHUNK):
                    passed = tl.exp2(steps[t] * rate) * passed + steps[t] * inputs[t] * shared[t]
            tl.store(summary + n * E, passed, wanted)
    tl.store(summary + N * E, elapsed, wanted)


@triton.jit(do_not_specialize=_NOT_SPECIALISED)
def forward(
    u_view: tl.tuple, delta_view: tl.tuple, B_view: tl.tuple, C_view: tl.tuple, y_view: tl.tuple,
    A: tl.tensor, D: tl.tensor, delta_bias: tl.tensor, weight: tl.tensor, orders: tl.tensor, summaries: tl.tensor,
    states: tl.tensor, length: tl.tensor, segments: tl.tensor, span: tl.tensor, turn: tl.tensor,
    K: tl.constexpr, E: tl.constexpr, N: tl.constexpr, R: tl.constexpr, WAYS: tl.constexpr, SOFTPLUS: tl.constexpr,
    BF16: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """`states` gets the state that enters each chunk, and then the final one."""
    image, slot, segment, _, channels, wanted = _program(segments, 1 if WAYS == 4 else K, E, BLOCK)
    u_plane, y_plane = select(u_view, image, slot), select(y_view, image, slot)
    chunks = tl.cdiv(length, CHUNK)
    for twin in range(2 if WAYS == 4 else 1):
        k = slot + turn + 2 * twin
        delta, B, C = select(delta_view, image, k), select(B_view, image, k), select(C_view, image, k)
        weights, bias = (
            _step_weights(weight, k, channels, wanted, E, R),
            _per_channel(delta_bias, k, channels, wanted, E),
        )
        skip, rates = _per_channel(D, k, channels, wanted, E), A + (k * E + channels) * N
        start, stop, reverse = _chunks(segment, span, k, length, WAYS)
        state = states + ((image * K + k) * (chunks + 1) + start) * (N * E)
        chain = summaries + (image * K + k) * segments * ((2 * N + 1) * E)
        _carry_in(state, chain, A + k * E * N, segment, segments, reverse, channels, wanted, E, N)
        for chunk in range(start, stop):
            tl.debug_barrier()  # this chunk reads what the last one stored
            pixels, exists = chunk_pixels(orders, k % WAYS, chunk, length, WAYS)
            mask = exists[:, None] & wanted[None, :]
            ahead = _fetch(0, rates, state + channels, B, C, pixels, exists, wanted, True, E, N)
            u_tile = load_tile(u_plane, pixels, channels, mask)
            if WAYS == 4:
                earlier = tl.load(addresses(y_plane, pixels, channels), only_if(k > 0, mask), 0.0)
            step, _slope, _loaded = _steps(delta, weights, bias, pixels, exists, channels, mask, R, SOFTPLUS, BF16)
            u, steps = as_rows(u_tile), as_rows(step)
            y = [value * skip for value in u]
            owns_next = (chunk + 1 < stop) | (stop == chunks)
            for n in range(N):
                rate, h, B_and_C = ahead[0] * LOG2_E, ahead[1], shared_rows(ahead[2], BLOCK)
                ahead = _fetch(n + 1, rates, state + channels, B, C, pixels, exists, wanted, True, E, N)
                sums = ()
                for t in tl.static_range(CHUNK):
                    h = tl.exp2(steps[t] * rate) * h + steps[t] * u[t] * B_and_C[t]
                    sums = sums + (y[t] + h * B_and_C[CHUNK + t],)
                y = sums
                tl.store(state + (N + n) * E + channels, h, only_if(owns_next, wanted))
            tl.store(addresses(y_plane, pixels, channels), as_tile(y) + earlier if WAYS == 4 else as_tile(y), mask)
            state += N * E


@triton.jit
def _add_columns(rows: tl.tensor, first: tl.constexpr, COUNT: tl.constexpr, tile: tl.tensor, exists: tl.tensor) -> None:
    columns = tl.arange(0, tile.shape[1])[None, :]
    tl.atomic_add(rows[:, None] + first + columns, tile, exists[:, None] & (columns < COUNT), sem="relaxed")


@triton.jit(do_not_specialize=[*_NOT_SPECIALISED, "pixel_copies", "channel_copies"])
def backward(
    u_view: tl.tuple, delta_view: tl.tuple, B_view: tl.tuple, C_view: tl.tuple, grad_view: tl.tuple,
    d_u_view: tl.tuple, d_delta_view: tl.tuple,
    A: tl.tensor, D: tl.tensor, delta_bias: tl.tensor, weight: tl.tensor, orders: tl.tensor, summaries: tl.tensor,
    states: tl.tensor, per_pixel: tl.tensor, per_channel: tl.tensor, pixel_copies: tl.tensor, channel_copies: tl.tensor,
    length: tl.tensor, segments: tl.tensor, span: tl.tensor, turn: tl.tensor,
    K: tl.constexpr, E: tl.constexpr, N: tl.constexpr, R: tl.constexpr, WAYS: tl.constexpr, SOFTPLUS: tl.constexpr,
    BF16: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Adds into `per_pixel` [batch, copies, L, K, R + 2N] and `per_channel` [copies, K, R + N + 2, E].

    With one copy of each, programs add in no fixed order. With a copy for each program that shares a sum, the result
    repeats exactly.
    """
    image, slot, segment, block, channels, wanted = _program(segments, 1 if WAYS == 4 else K, E, BLOCK)
    u_plane, grad_plane = select(u_view, image, slot), select(grad_view, image, slot)
    d_u_plane = select(d_u_view, image, slot)
    chunks = tl.cdiv(length, CHUNK)
    per_pixel += (image * pixel_copies + block % pixel_copies) * length * (K * (R + 2 * N))
    per_channel += (image * segments + segment) % channel_copies * (K * (R + N + 2) * E)
    for twin in range(2 if WAYS == 4 else 1):
        k = slot + turn + 2 * twin
        delta, B, C = select(delta_view, image, k), select(B_view, image, k), select(C_view, image, k)
        weights, bias = (
            _step_weights(weight, k, channels, wanted, E, R),
            _per_channel(delta_bias, k, channels, wanted, E),
        )
        skip, rates = _per_channel(D, k, channels, wanted, E), A + (k * E + channels) * N
        start, stop, reverse = _chunks(segment, span, k, length, WAYS)
        chain = summaries + (image * K + k) * segments * ((2 * N + 1) * E)
        carried = chain + (segment * (2 * N + 1) + N + 1) * E  # the summary's spare rows
        _carry_in(carried, chain, A + k * E * N, segment, segments, not reverse, channels, wanted, E, N)
        sums = per_channel + k * (R + N + 2) * E + channels
        d_weights = tl.zeros([_padded(R), BLOCK], tl.float32)
        d_skip, d_bias = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
        for index in range(stop - start):
            tl.debug_barrier()  # this chunk reads what the last one stored
            chunk = stop - 1 - index
            state = states + ((image * K + k) * (chunks + 1) + chunk) * (N * E)
            pixels, exists = chunk_pixels(orders, k % WAYS, chunk, length, WAYS)
            mask = exists[:, None] & wanted[None, :]
            ahead = _fetch(0, rates, state + channels, B, C, pixels, exists, wanted, True, E, N)
            d_h_ahead = tl.load(carried + channels, wanted, 0.0)
            u_tile, grad_tile = (
                load_tile(u_plane, pixels, channels, mask),
                load_tile(grad_plane, pixels, channels, mask),
            )
            if WAYS == 4:
                earlier = tl.load(addresses(d_u_plane, pixels, channels), only_if(k > 0, mask), 0.0)
            step, slope, loaded = _steps(delta, weights, bias, pixels, exists, channels, mask, R, SOFTPLUS, BF16)
            u, grad, steps = as_rows(u_tile), as_rows(grad_tile), as_rows(step)
            d_drives = [tl.zeros([BLOCK], tl.float32) for _step in steps]
            d_steps = d_drives
            d_B, d_C = tl.zeros([CHUNK, _padded(N)], tl.float32), tl.zeros([CHUNK, _padded(N)], tl.float32)
            for n in range(N):
                rate, h, B_and_C, d_h = ahead[0], ahead[1], shared_rows(ahead[2], BLOCK), d_h_ahead
                ahead = _fetch(n + 1, rates, state + channels, B, C, pixels, exists, wanted, True, E, N)
                d_h_ahead = tl.load(carried + (n + 1) * E + channels, only_if(n + 1 < N, wanted), 0.0)
                decays, kept, terms = (), (), ()
                for t in tl.static_range(CHUNK):
                    decay = tl.exp2(steps[t] * (rate * LOG2_E))
                    decays, kept = decays + (decay,), kept + (decay * h,)
                    h = decay * h + steps[t] * u[t] * B_and_C[t]
                    terms = terms + (h * grad[t],)
                d_C = sum_into_column(d_C, n, terms, BF16)
                d_rate, terms, drive_sums, step_sums = tl.zeros([BLOCK], tl.float32), (), (), ()
                for t in tl.static_range(CHUNK - 1, -1, -1):
                    d_h += grad[t] * B_and_C[CHUNK + t]
                    terms = (d_h * (steps[t] * u[t]),) + terms
                    drive_sums = (d_drives[t] + d_h * B_and_C[t],) + drive_sums
                    step_sums = (d_steps[t] + d_h * kept[t] * rate,) + step_sums
                    d_rate += d_h * kept[t] * steps[t]
                    d_h *= decays[t]
                d_drives, d_steps = drive_sums, step_sums
                d_B = sum_into_column(d_B, n, terms, BF16)
                tl.store(carried + n * E + channels, d_h, wanted)
                tl.atomic_add(sums + (R + n) * E, d_rate, wanted, sem="relaxed")
            d_inputs, d_sizes = (), ()
            for t in tl.static_range(CHUNK):
                d_inputs = d_inputs + (d_drives[t] * steps[t] + grad[t] * skip,)
                d_sizes = d_sizes + (d_steps[t] + d_drives[t] * u[t],)
                d_skip += grad[t] * u[t]
            d_u, d_raw = as_tile(d_inputs), slope * as_tile(d_sizes)
            if WAYS == 4:
                d_u += earlier
            tl.store(addresses(d_u_plane, pixels, channels), d_u, mask)
            d_bias += tl.sum(d_raw, 0)
            rows = per_pixel + (pixels * K + k) * (R + 2 * N)
            _add_columns(rows, R, N, d_B, exists)
            _add_columns(rows, R + N, N, d_C, exists)
            if R == 0:
                tl.store(addresses(select(d_delta_view, image, k), pixels, channels), d_raw, mask)
            else:
                d_delta = matmul(d_raw, tl.trans(weights), tl.zeros(loaded.shape, tl.float32), BF16)
                _add_columns(rows, 0, R, d_delta, exists)
                d_weights = matmul(tl.trans(loaded), d_raw, d_weights, BF16)
        if R > 0:
            ranks = tl.arange(0, _padded(R))[:, None]
            tl.atomic_add(sums[None, :] + ranks * E, d_weights, (ranks < R) & wanted[None, :], sem="relaxed")
        tl.atomic_add(sums + (R + N) * E, d_skip, wanted, sem="relaxed")
        tl.atomic_add(sums + (R + N + 1) * E, d_bias, wanted, sem="relaxed")
