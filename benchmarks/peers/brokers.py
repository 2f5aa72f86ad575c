"""What a round asks of each broker: to hold a backlog back, say when it is consumed, and give the outputs."""

import os

from confluent_kafka import OFFSET_END, ConsumerGroupTopicPartitions, TopicPartition

from benchmarks import orders
from benchmarks.measuring import verify
from tests.servers.installing import NEEDS
from tests.servers.process import wait_until

PATIENCE = 60
_QUEUED_RECORDS = 50_000

# Ready and unacknowledged messages, after up to 5 s. Waiting in the broker spares a process for each look.
_AWAIT_EMPTY = """
Await = fun Look(Tries) ->
    case rabbit_amqqueue:info(Q, [messages]) of
        [{_, N}] when N == 0; Tries == 0 -> N;
        _ -> timer:sleep(10), Look(Tries - 1)
    end
end,
Await(500)"""


def _require_own_server(key):
    if (variable := NEEDS[key].variable) in os.environ:
        raise SystemExit(f"This benchmark starts its own broker, to read its CPU time. Unset {variable}.")


class RabbitMQ:
    key, title = "rabbitmq", "RabbitMQ"
    setting = "durable classic queues, persistent messages, inputs acknowledged after the outputs' confirms"
    scale = 1

    def __init__(self, server):
        _require_own_server(self.key)
        self.server, self.address = server, server.url
        self.pid = int(server.evaluate("list_to_integer(os:getpid())"))

    def store_backlog(self, job, count):
        """With the consumer's channel suspended, or a wide prefetch would start before the clock does."""
        channels = "[element(1, Consumer) || Consumer <- rabbit_amqqueue:consumers(Q)]"
        suspend = "[ok = sys:suspend(C) || C <- Held], persistent_term:put(held, Held), length(Held)"
        hold = f"Held = lists:usort({channels}), {suspend}"
        wait_until(lambda: self._ask(job.source, hold), f"a consumer of {job.source}")
        self.server.publish(job.source, orders.bodies(count))

    def release_backlog(self):
        self.server.evaluate("[ok = sys:resume(C) || C <- persistent_term:get(held)]")

    def is_consumed(self, job):
        return not self._ask(job.source, _AWAIT_EMPTY)

    def take_outputs(self, job):
        persistent = self._ask(job.target, "[{_, N}] = rabbit_amqqueue:info(Q, [messages_persistent]), N")
        bodies = self.server.drain(job.target)
        verify(persistent == len(bodies), "every output must be persistent")
        return bodies

    def _ask(self, queue, expression):
        """A number from inside the broker, since AMQP hides what is unacknowledged and what is persistent."""
        lookup = f'{{ok, Q}} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"{queue}">>))'
        return int(self.server.evaluate(f"{lookup}, {expression}"))


class Kafka:
    key, title = "kafka", "Kafka"
    setting = "one partition, acks=all, outputs and input offsets in one transaction"
    scale = 5

    def __init__(self, server):
        _require_own_server(self.key)
        self.server, self.address = server, server.bootstrap
        self.pid = server.daemon.process.pid
        self._producer = server.transactional_producer("backlog")
        self._end = None

    def store_backlog(self, job, count):
        """In an open transaction, which hides it from the consumer."""
        self._producer.list_topics(job.source, PATIENCE)
        self._producer.begin_transaction()
        for number, body in enumerate(orders.bodies(count), 1):
            self._producer.produce(job.source, body)
            if number % _QUEUED_RECORDS == 0 or number == count:
                self._producer.flush(PATIENCE)
        self._end = wait_until(lambda: self.server.ends(job.source), f"the end of {job.source}")[0]

    def release_backlog(self):
        self._producer.commit_transaction(PATIENCE)

    def is_consumed(self, job):
        """The group's offset moves only when the transaction that holds it commits."""
        request = [ConsumerGroupTopicPartitions(job.name, [TopicPartition(job.source, 0)])]
        answer = self.server.admin.list_consumer_group_offsets(request)[job.name].result(PATIENCE)
        return answer.topic_partitions[0].offset >= self._end

    def take_outputs(self, job):
        bodies = self.server.drain(job.target)
        for deletion in self.server.admin.delete_records(
            [TopicPartition(job.target, 0, OFFSET_END)]
        ).values():
            deletion.result(PATIENCE)
        return bodies
