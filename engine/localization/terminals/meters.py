"""Which channels make one meter where their names leave that open, and what to set where none can be made."""

from dataclasses import replace

from engine.formats.naming import phase_of
from engine.localization.opinions import Unusable
from engine.localization.phasors import AT_BUSES, AT_TERMINALS
from engine.localization.results import THIS_PLANT
from engine.recording import Channel, Quantity, Recording
from engine.signals.powers import SOLE_BRANCH


def with_terminals(recording: Recording) -> Recording:
    """The recording with a bus and a branch on every power that has a voltage to go with it.

    A power with no branch is a plant's output. A file with one power is one meter, whatever its names. Feeders that
    share the file's one voltage waveform are branches of its bus.
    """
    channels = list(recording.channels)
    places = {
        quantity: {(c.bus, c.branch if quantity in AT_TERMINALS else None) for c in channels if c.quantity is quantity}
        for quantity in AT_BUSES + AT_TERMINALS
    }
    powered = places[Quantity.ACTIVE_POWER] or places[Quantity.REACTIVE_POWER]
    voltage_buses = {bus for bus, _ in places[Quantity.VOLTAGE_ANGLE]}

    def placed(channel: Channel) -> Channel:
        if channel.quantity not in places:
            return channel
        bus, branch = channel.bus, channel.branch
        if len(powered) == 1 and len(places[channel.quantity]) == 1:
            # Unplaced channels of one quantity may be of several meters, unless they are its phases.
            phases = [phase_of(other) for other in channels if other.quantity is channel.quantity]
            if bus or len(set(phases)) == len(phases):
                ((bus, branch),) = powered
                bus = bus or THIS_PLANT
        elif (
            channel.derived
            and channel.quantity in AT_TERMINALS
            and len(voltage_buses - {bus}) == 1 == len(voltage_buses)
        ):
            (bus,), branch = voltage_buses, branch if branch not in (None, SOLE_BRANCH) else bus
        return replace(channel, bus=bus, branch=branch or SOLE_BRANCH if channel.quantity in AT_TERMINALS else None)

    return replace(recording, channels=tuple(map(placed, channels)))


def what_is_missing(recording: Recording) -> Unusable:
    """Why no terminal has both a power and an angle."""
    present = {channel.quantity for channel in recording.channels}
    has_angle = bool(present & {Quantity.VOLTAGE_ANGLE, Quantity.FREQUENCY})
    if Quantity.ACTIVE_POWER in present and has_angle:
        why = (
            "no bus has both a power and a voltage angle or frequency that is live during the event. Give each "
            "meter's channels the same bus (--buses)"
        )
    elif Quantity.ACTIVE_POWER in present:
        why = (
            "the file has power, but no voltage angle or frequency to go with it. If a channel holds one, set its "
            "quantity (--quantities)"
        )
    elif present >= {Quantity.VOLTAGE, Quantity.VOLTAGE_ANGLE, Quantity.CURRENT, Quantity.CURRENT_ANGLE}:
        why = (
            "no power could be made from the voltages and currents. Give each current the bus of its voltage "
            "(--buses), and each channel its unit (--units)"
        )
    else:
        lacking = "" if has_angle else ", nor a voltage angle or frequency"
        why = (
            f"the file has no active power, nor a current with its angle{lacking}. If channels hold them, set their "
            "quantities (--quantities)"
        )
    return Unusable(why, "channels")
