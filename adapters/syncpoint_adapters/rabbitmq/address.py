"""What the name in an address means: `orders`, `exchange/NAME/ROUTING.KEY` or `exchange/NAME`."""

from typing import Final, NamedTuple

EXCHANGE: Final = "exchange/"
DIRECT_REPLY: Final = "amq.rabbitmq.reply-to"


class Address(NamedTuple):
    exchange: str
    """Empty for a queue, which the default exchange reaches by its name."""
    routing_key: str | None
    """None routes each message by its own key."""

    def __str__(self) -> str:
        return f'exchange "{self.exchange}"' if self.exchange else f'queue "{self.routing_key}"'


def parse_address(name: str, prefix: str) -> Address:
    """Raises ValueError with what is wrong."""
    if name.startswith(EXCHANGE):
        own, slash, key = name.removeprefix(EXCHANGE).partition("/")
        address = Address(prefix + own, key if slash else None)
    else:
        own, address = name, Address("", prefix + name)
    if not own:
        raise ValueError("a name is missing. Write QUEUE, exchange/NAME or exchange/NAME/ROUTING.KEY.")
    # The server strips line breaks when it declares, but not when it routes.
    if "\n" in own or "\r" in own:
        raise ValueError("the name of a queue or an exchange cannot hold a line break.")
    if any(len(part.encode()) > 255 for part in address if part):
        raise ValueError("the name of a queue or an exchange, and a routing key, are at most 255 bytes.")
    if name.startswith(DIRECT_REPLY):
        raise ValueError("RabbitMQ cannot confirm a direct reply-to. Use a reply queue.")
    return address
