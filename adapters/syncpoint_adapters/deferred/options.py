"""The settings of a deferred queue."""

from pydantic import Field, field_validator

from syncpoint.adapter import Duration, ResourceOptions

SCHEME = "deferred://"


class DeferredOptions(ResourceOptions):
    keep_processed: Duration = Field(
        7 * 86_400.0, description="How long a processed file stays in the list, and its stored copy on disk."
    )

    @field_validator("url")
    @classmethod
    def _is_a_deferred_url(cls, url: str) -> str:
        if not url.lower().startswith(SCHEME) or "\0" in url:
            raise ValueError("expected deferred://, or deferred://FOLDER")
        return url
