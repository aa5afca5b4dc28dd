"""Makes a message queue's reader, and sees for how long it spins after a message."""

from unittest.mock import MagicMock

from sm12x_probe import Reproduced, load

# A decode step takes longer than this many seconds.
STEP = 0.01


def probe():
    module = load("vllm.distributed.device_communicators.shm_broadcast", having="SpinCondition")
    module.zmq = module.SUB = module.SUBSCRIBE = module.get_open_zmq_inproc_path = MagicMock()
    reader = module.SpinCondition(is_reader=True, context=MagicMock(), notify_address="")
    if reader.busy_loop_s > STEP:
        raise Reproduced(
            f"A reader spins for {reader.busy_loop_s} s, and so through all of decode."
        )
    return f"A reader sleeps after {reader.busy_loop_s} s."
