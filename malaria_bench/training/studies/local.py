"""Shares a study's tasks among the processes of this machine."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from malaria_bench.core.progress import note
from malaria_bench.training.studies.task import Task
from malaria_bench.training.studies.worker import Order, Reply, Worker, attempt


def run_locally(tasks: Sequence[Task], jobs: int) -> Iterator[tuple[Task, str | None]]:
    """Yield each task as it ends, with the reason if it failed. With no `jobs`, they run in this process."""
    orders = deque(Order(task, wait=False, quiet=jobs > 1) for task in tasks)
    for order, reply in _in_workers(orders, jobs) if jobs else _here(orders):
        if reply.busy:
            note(f"Another study is running {order.task.name}, so it goes last.")
            orders.append(Order(order.task, wait=True, quiet=order.quiet))
        else:
            yield order.task, reply.failure


def _take(orders: deque[Order]) -> Order:
    order = orders.popleft()
    note(f"{'Waiting for' if order.wait else 'Starting'} {order.task.name}")
    return order


def _here(orders: deque[Order]) -> Iterator[tuple[Order, Reply]]:
    while orders:
        order = _take(orders)
        yield order, attempt(order)


def _in_workers(orders: deque[Order], jobs: int) -> Iterator[tuple[Order, Reply]]:
    idle = [Worker(slot, jobs) for slot in range(min(jobs, len(orders)))]
    running: dict[Future[Reply], tuple[Worker, Order]] = {}
    with ThreadPoolExecutor(jobs) as threads, ExitStack() as workers:
        for worker in idle:
            workers.callback(worker.stop)
        while orders or running:
            while orders and idle:
                worker, order = idle.pop(), _take(orders)
                running[threads.submit(worker.attempt, order)] = worker, order
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                worker, order = running.pop(ended)
                idle.append(worker)
                yield order, ended.result()
