import asyncio
import threading

import pytest

import upsight
from harness.images import noise_image
from harness.network import PATIENCE
from upsight_sink.sr.bicubic import bicubic


def test_several_streams_without_loss_and_cancelling_loses_no_count(network):
    network.sink("--http", "off")
    images = {"door": noise_image(1), "yard": noise_image(2)}
    for name, image in (images | {"unwanted": noise_image(3)}).items():
        network.camera(name, image, codec="lossless")

    async def main():
        async with upsight.Subscriber(network.publish, *images, codec="lossless") as frames:
            last, counts = {}, dict.fromkeys(images, 0)
            async for frame in frames:
                assert (frame.image == bicubic(images[frame.stream], 2)).all()
                if frame.stream in last:
                    assert frame.sequence - last[frame.stream] - 1 == sum(frame.skipped.values())
                last[frame.stream] = frame.sequence
                counts[frame.stream] += 1
                if min(counts.values()) == 5:
                    break
                await asyncio.sleep(0.04)
                impatient = asyncio.create_task(frames.receive_async())
                await asyncio.sleep(0)
                impatient.cancel()

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_waiting_holds_no_thread_times_out_and_ends_on_close(network):
    async def main():
        frames = network.subscriber("door")

        async def collect():
            return [frame async for frame in frames]

        threads = threading.active_count()
        waiting = [asyncio.create_task(collect()) for _ in range(20)]
        with pytest.raises(TimeoutError, match="no sink"):
            await frames.receive_async(0.1)
        assert threading.active_count() <= threads
        await asyncio.to_thread(frames.close)
        assert await asyncio.gather(*waiting) == [[]] * 20

    asyncio.run(asyncio.wait_for(main(), PATIENCE))
