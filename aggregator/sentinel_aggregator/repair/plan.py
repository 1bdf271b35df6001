"""What each step of an attempt does, by the cluster's settings. A person approves exactly this."""

from sentinel_aggregator.config.clusters import FIELD, Command
from sentinel_aggregator.repair.commands import UNKNOWN, word
from sentinel_aggregator.repair.situation import Begin, Situation
from sentinel_shared.repair import Stage
from sentinel_shared.vocabulary import Action

_OF_ONE_GPU = frozenset({"device", "uuid", "serial"})


def deed(here: Situation, stage: Stage) -> Begin:
    """With no command, the step is asked of the scheduler, or `lacking` says why it cannot be done."""
    commands = here.policy.commands
    match stage:
        case Stage.DRAIN:
            return Begin(stage, f"Drain, with the reason: {here.attempt.reason}")
        case Stage.WAIT:
            text = "Ask the pods that can be evicted to leave" if here.evicts else "Wait for its jobs to end"
            return Begin(stage, text)
        case Stage.EVIDENCE:
            return Begin(stage, "Collect evidence", commands.evidence)
        case Stage.RESET if _resets_all(here):
            general = None if _gpu_fields(commands.reset) else commands.reset
            return Begin(stage, "Reset every GPU and switch", commands.reset_all or general)
        case Stage.RESET:
            return Begin(stage, "Reset the GPU", commands.reset)
        case Stage.REBOOT:
            # A fault that has outlived a reboot gets a cold one.
            cold = here.attempt.action is Action.RUN_DIAGNOSTICS or not (commands.reboot or here.reboots)
            if cold and commands.power_cycle:
                return Begin(stage, "Cycle the power", commands.power_cycle)
            return Begin(stage, "Reboot", commands.reboot)
        case Stage.DIAGNOSE:
            return Begin(stage, "Run diagnostics", commands.diagnostics)
        case Stage.TICKET:
            return Begin(stage, "Open a ticket", commands.ticket)
        case Stage.RETURN:
            return Begin(stage, "Return to service: the agent is back, with every GPU, reading clean")
    return Begin(stage, "Check that the node has all that it should, and reads clean")


def lacking(here: Situation, stage: Stage) -> str | None:
    """Why the cluster's settings do not provide for this step, if they do not."""
    command, attempt = deed(here, stage).command, here.attempt
    name = {
        Stage.RESET: "reset_all" if _resets_all(here) else "reset",
        Stage.REBOOT: None if here.reboots else "reboot",
        Stage.DIAGNOSE: "diagnostics",
    }.get(stage)
    if name and not command:
        return f"Cluster {attempt.cluster} has no `commands.{name}`, so this step takes a person."
    if stage is Stage.RESET:
        unknown = [
            field for field in sorted(_gpu_fields(command)) if word(getattr(attempt, field)) == UNKNOWN
        ]
        if unknown:
            return f"The reset command needs {{{unknown[0]}}}, which this finding lacks."
    return None


def _resets_all(here: Situation) -> bool:
    """An address that is none of the node's GPUs, such as a switch's, is never a reset's target."""
    attempt, beat = here.attempt, here.node.heartbeat
    gpus = {*attempt.devices, *(gpu.device for gpu in (beat.gpus if beat else ()))}
    return bool(here.own and here.own.reset_all) or bool(gpus and attempt.device not in gpus)


def _gpu_fields(command: Command | None) -> set[str]:
    return {name for one in (command.run if command else ()) for name in FIELD.findall(one)} & _OF_ONE_GPU
