import gc
import weakref
from concurrent.futures import Future
from contextlib import closing
from functools import partial

import msgpack
import pytest
import zmq

from harness.images import decoded, noise_image
from harness.network import PATIENCE, wait_until
from upsight_common.frames import Frame
from upsight_common.media.frame import VideoFrame
from upsight_sink.loop import Loop
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.plain import PlainPort
from upsight_sink.pipeline.handle import FrameHandle, VideoEncoders, layouts_of


def listener(context, address, topic, **options):
    socket = context.socket(zmq.SUB)
    for name, value in ({"rcvtimeo": 1000 * PATIENCE, "linger": 0} | options).items():
        setattr(socket, name, value)
    socket.subscribe(topic)
    socket.connect(address)
    return socket


def hear(socket):
    topic, _, body = socket.recv().partition(b"/")
    frame = msgpack.unpackb(body)
    assert frame["stream"] == topic.decode()
    return frame


def test_topics_are_exact_and_stalled_subscribers_hold_up_nobody(network, tmp_path):
    address = f"ipc://{tmp_path}/plain"
    network.sink("--plain", address, "--http", "off")
    network.camera("cam1", noise_image(0, (240, 320)), codec="lossless")
    network.camera("cam10")
    with (
        zmq.Context() as context,
        listener(context, address, "", rcvhwm=1) as stalled,
        listener(context, address, "cam1/", conflate=True) as newest,
        listener(context, address, "cam1/") as keen,
    ):
        hear(stalled), hear(newest)
        frames = [hear(keen) for _ in range(40)]
        assert {frame["stream"] for frame in frames} == {"cam1"}
        assert decoded(frames[-1]["jpeg"]).shape == (480, 640)
        assert [part["codec"] for part in frames[-1]["parts"]] == ["jpeg"]
        assert hear(newest)["sequence"] > frames[20]["sequence"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_loop_that_was_never_closed_can_be_collected():
    loop = Loop()
    socket = weakref.ref(loop.socket(zmq.REP))
    loop.watch(socket(), print)
    del loop
    gc.collect()
    assert socket() is None or socket().closed


def test_nothing_is_encoded_without_a_subscriber(tmp_path):
    address, image = f"ipc://{tmp_path}/plain", VideoFrame.of(noise_image())
    with closing(Loop()) as loop, closing(Encoders()) as encoders:
        port = PlainPort(loop, encoders, address)
        port.open()

        def is_wanted(stream):
            loop.step(0.01)
            frame = Frame(stream, "run", 0, 0, 0, {"enhanced": image})
            handle = FrameHandle(
                stream, "run", 0, 0, 0, layouts_of(frame), {}, lambda work: work(frame, VideoEncoders())
            )
            port.finished(handle)
            wait_until(lambda: loop.step(0.01) or not port._encoding)
            return bool(handle.stills)

        assert not is_wanted("door")
        with zmq.Context() as context, listener(context, address, "door/"):
            wait_until(lambda: is_wanted("door"))
            assert not is_wanted("yard")
        wait_until(lambda: not is_wanted("door"))


def test_a_frame_that_repeats_the_last_is_not_encoded_again():
    def jpeg(image):
        frame = Frame("door", "run", 0, 0, 0, {"enhanced": VideoFrame.of(image)})
        handle = FrameHandle("door", "run", 0, 0, 0, layouts_of(frame), {}, lambda work: work(frame, state))
        return encoders.still(handle, "enhanced", "jpeg").result()

    image, state = noise_image(), VideoEncoders()
    with closing(Encoders()) as encoders:
        first = jpeg(image)
        assert jpeg(image.copy()) is first
        assert jpeg(noise_image(1)).data != first.data


def test_a_future_lets_go_of_what_awaited_it():
    future, image = Future(), noise_image()
    kept = weakref.ref(image)
    with closing(Loop()) as loop:
        loop.when_done(future, partial(lambda *_: None, image))
        del image
        future.set_result(None)
        assert kept() is not None
        loop.step(1)
        assert kept() is None
