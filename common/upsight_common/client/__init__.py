"""The two ends that programs use: `Publisher` and `Subscriber`."""
