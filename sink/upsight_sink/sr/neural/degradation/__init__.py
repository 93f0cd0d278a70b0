"""What the camera did to the frame, estimated blind or against a reference."""
