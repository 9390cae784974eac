"""Files on a local disk or in object storage, their digests, and URIs without secrets."""
