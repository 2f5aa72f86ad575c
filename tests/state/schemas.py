import uuid


def new_state_url(postgres):
    """A schema of its own, which is how projects share one database."""
    schema = f"state_{uuid.uuid4().hex[:12]}"
    postgres.execute(f"CREATE SCHEMA {schema}")
    return f"{postgres.url}{'&' if '?' in postgres.url else '?'}options=-csearch_path%3D{schema}"
