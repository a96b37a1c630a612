"""Durable, checksummed files of bytes. Every call blocks, so servers make the long ones in a thread."""

from .blobs import CHUNK_BYTES, BlobDamaged, Blobs, BlobWriter

__all__ = ["CHUNK_BYTES", "BlobDamaged", "BlobWriter", "Blobs"]
