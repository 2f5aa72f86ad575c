# Everything runs on the embedded queues. To run the service on another host, name a broker here and use
# it in place of `local` for the queue "reserve".
resources: {}
