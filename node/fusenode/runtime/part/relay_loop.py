"""The loop of a relay. Each topic that has a subscriber gets its own thread and connection."""

import logging
import threading

from fusenode.hosts.relay import Relay, Route
from fusenode.runtime.part.meter import Meter
from fusenode.runtime.part.schedule import Schedule
from fusewire import Publisher, Subscriber, WireError
from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)

_PERIOD_S = 0.05


def run_relay(relay: Relay, publisher: Publisher, meter: Meter, schedule: Schedule) -> None:
    routes: dict[str, Route] = {}
    origins: dict[str, Subscriber] = {}
    refusals, failures = LogThrottle(), LogThrottle()

    def forward(origin: Subscriber, route: Route) -> None:
        for message in origin:
            try:
                if copy := route.convert(message):
                    publisher.publish(copy)
                    meter.count_sent(copy, schedule.clock.now_ns())
                    meter.count_skipped(copy.topic, message.missed, schedule.clock.now_ns())
            except Exception as error:  # a bad message from another host must not end the thread
                if failures.should_log():
                    log.warning("left out message number %d: %s", failures.count, error)

    schedule.started.wait()
    while not schedule.finishing.wait(_PERIOD_S):
        for topic, route in relay.routes(schedule.clock).items():
            try:
                if topic not in routes:
                    publisher.add(topic, route.kind)
                    meter.expect(topic)
                    routes[topic] = route
            except (WireError, TimeoutError) as error:
                if refusals.should_log():
                    log.warning("cannot offer %s: %s", topic, error)
        for topic, route in routes.items():
            is_wanted = publisher.subscriber_count(topic) > 0
            if is_wanted and topic not in origins:
                origins[topic] = origin = Subscriber(
                    route.origin, endpoint=route.endpoint, borrow=True, across_runs=True
                )
                threading.Thread(target=forward, args=(origin, route), daemon=True).start()
            elif not is_wanted and topic in origins:
                origins.pop(topic).close()
        meter.steps += 1
    for origin in origins.values():
        origin.close()
