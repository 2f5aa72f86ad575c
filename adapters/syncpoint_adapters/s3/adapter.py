"""The S3 adapter."""

from syncpoint.adapter import Resource
from syncpoint.adapter.kit.batch_files.remote import RemoteStorage
from syncpoint.adapter.kit.batch_files.remote_adapter import RemoteAdapter
from syncpoint_adapters.s3.options import S3Options


class S3Adapter(RemoteAdapter[S3Options]):
    options = S3Options
    library, extra = "obstore", "s3"
    may_repeat = (
        "S3 has no rename. If a run dies just as a file appears, and a reader moves or deletes that file "
        "before the next run, its records repeat."
    )

    def connect(self, resource: Resource[S3Options]) -> RemoteStorage:
        from syncpoint_adapters.s3.storage import S3Storage

        return S3Storage(resource)

    def advice(self, resource: Resource[S3Options]) -> list[str]:
        if (resource.options.endpoint or "").startswith("http://"):
            return ["The endpoint is http://, so files travel unencrypted. Use https:// across a network."]
        return []
