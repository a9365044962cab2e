import random
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterdash.agent.core import outbox
from clusterdash.agent.core.pacing import Pacer
from clusterdash.protocol import wire


@given(st.lists(st.binary(max_size=300)), st.integers(1, 50))
def test_frames_survive_any_split(bodies, step):
    stream = b"".join(wire.frame(wire.OUTPUT, number, body) for number, body in enumerate(bodies))
    decoder = wire.Decoder()
    frames = [frame for at in range(0, len(stream), step) for frame in decoder.feed(stream[at : at + step])]
    assert frames == [(wire.OUTPUT, number, body) for number, body in enumerate(bodies)]


def test_an_oversized_frame_is_refused_at_its_header():
    with pytest.raises(wire.ProtocolError):
        wire.Decoder().feed(wire.HEADER.pack(wire.OUTPUT, 1, wire.MAX_FRAME + 1))


def test_the_outbox_spools_and_resends_until_acknowledged(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "WINDOW", 1000)
    box = outbox.Outbox(str(tmp_path))
    for number in range(100):
        assert box.output(0, 0, 0, bytes([number]) * 100)
    received, lane = {}, box.output_lane
    while not box.empty:
        lane.take(500)  # lost with a connection
        lane.rewind()
        for _, sequence, body in wire.Decoder().feed(lane.take(500)):
            received[sequence] = body[wire.OUTPUT_HEADER.size :]
        lane.acknowledge(max(received))
    assert list(received.values()) == [bytes([number]) * 100 for number in range(100)]


@pytest.mark.parametrize(("round_trip", "least", "most"), [(0.0005, 256 << 10, 512 << 10), (0.02, 3 << 20, 5 << 20)])
def test_no_more_is_on_its_way_than_the_links_length_calls_for(tmp_path, round_trip, least, most):
    box, pacer, noise, sent = outbox.Outbox(str(tmp_path)), Pacer(), random.Random(0).randbytes(40_000), 0
    for now in range(1, 15):
        while box.output_lane.size < 2 * outbox.WINDOW:
            box.output(0, 0, 0, noise)
        before = sent
        while data := pacer.take(box.output_lane, now):
            sent += len(data)
        pacer.acknowledge(sent, True, now + round_trip)
        box.output_lane.acknowledge(sent // 40_100)
    assert least < sent - before < most


@pytest.mark.parametrize(("round_trip", "rate"), [(0.12, 625_000), (0.001, 625_000), (0.3, 5e6)])
def test_pacing_fills_a_link_and_keeps_its_queue_short(tmp_path, round_trip, rate):
    box, pacer, noise = outbox.Outbox(str(tmp_path)), Pacer(), random.Random(0).randbytes(40_000)
    on_the_way, free_at, sent, waits = deque(), 0.0, 0, []
    for now in (1 + tick / 500 for tick in range(10_000)):
        while box.output_lane.size < outbox.WINDOW:
            box.output(0, 0, 0, noise)
        while on_the_way and on_the_way[0][0] <= now:
            pacer.acknowledge(on_the_way.popleft()[1], True, now)
        while data := pacer.take(box.output_lane, now):
            free_at, sent = max(free_at, now) + len(data) / rate, sent + len(data)
            on_the_way.append((free_at + round_trip, sent))
        box.output_lane.acknowledge(sent // 40_100)
        waits.append(free_at - now)
    assert sent > 0.75 * 20 * rate and max(waits[2500:]) < 0.3
