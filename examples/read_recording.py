"""List a recording's images with MCAP's own library: python read_recording.py FILE"""

import sys
from pathlib import Path

from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory

with Path(sys.argv[1]).open("rb") as file:
    reader = make_reader(file, decoder_factories=[DecoderFactory()])
    topics = [
        each.topic for each in reader.get_summary().channels.values() if not each.topic.endswith("/frame")
    ]
    for schema, channel, message, image in reader.iter_decoded_messages(topics):
        print(f"{message.log_time / 1e9:.3f}", channel.topic, schema.name, len(image.data), "bytes")
