"""What tfproto adds to protobuf's classes: message methods, Builders, services, streams, load and save."""

from tfproto import _kernel

_kernel.prefer_compiled(__path__)
