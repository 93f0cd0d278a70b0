"""The video encoders that boards have."""

from upsight_common.media.video import EncoderSettings, VideoEncoder


def open_hardware_encoder(settings: EncoderSettings) -> VideoEncoder | None:
    """None if this machine has none for these settings."""
    return None
