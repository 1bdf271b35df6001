"""A secret in the state that an older agent saved does not come out of the agent."""

import msgspec

from sentinel_agent.delivery.reporter import Reporter
from sentinel_agent.monitor.memory import Memory, recall
from sentinel_agent.offline.scan import scan
from sentinel_agent.triage.engine import Engine
from sentinel_shared.vocabulary import Origin
from support import outputs
from support.logs import BOOK, NOW


def test_a_saved_job_error_is_masked_when_it_is_recalled(tmp_path):
    log, engine = tmp_path / "job.log", Engine(BOOK)
    log.write_text("\n".join(outputs.launch("RuntimeError: no login with DB_PASS=swordfish at all")))
    scan(engine, [str(log)], NOW, "gpu-01")
    reporter = Reporter(engine, Origin.LIVE)
    assert reporter.windows(NOW)
    (node,) = engine.nodes.values()
    # The secret has the length of its mask, so the saved bytes stay valid.
    saved = msgspec.msgpack.encode(Memory(node, None, sent=reporter.sent)).replace(b"[secret]", b"hunter22")
    assert b"DB_PASS=hunter22" in saved
    recalled = repr(recall(saved, "gpu-01"))
    assert "DB_PASS=[secret]" in recalled and "hunter22" not in recalled
