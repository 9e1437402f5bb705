"""A preload for Dask's scheduler and workers, which closes their web servers.

Dask starts them even without a dashboard, and they ask nobody for a certificate.
"""

from distributed.node import ServerNode


async def dask_setup(node: ServerNode) -> None:
    node.http_server.stop()
    await node.http_server.close_all_connections()
