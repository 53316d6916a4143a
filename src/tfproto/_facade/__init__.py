"""What tfproto adds to protobuf's classes: message methods, Builders, services, streams, load and save."""
