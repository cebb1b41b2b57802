"""The finder's thresholds. A name ends in its unit; shares and ratios are of amplitude unless they say power."""

from dataclasses import dataclass

from engine.events import shape_settings as shape


@dataclass(frozen=True)
class BlockSettings:
    # Blocks start this far apart at 30 samples a second, and about as many samples apart at any other rate.
    hop_s: float = 600.0
    hop_samples: int = 18_000
    # Each block also sees this share of the hop on both sides, so a brief event lies whole in one of them.
    margin_share: float = 1 / 6
    # Slower swings than this many to a hop are left to longer blocks, which are thinned by this factor.
    fewest_cycles: int = 64
    thinning: int = 16
    # No still longer blocks are cut where a hop holds this many cycles of the lowest frequency.
    enough_cycles: int = 20
    # Both lengths of block answer this far past the frequency between them, so that nothing falls through.
    band_overlap_share: float = 0.05
    # Thinned blocks look this many times higher than they answer for, short of where their filter droops.
    searched_beyond_ratio: float = 3.5
    # Pieces from two blocks are one event if their frequencies are this close; a broad swing gets its bandwidth.
    same_frequency_share: float = 0.04
    seam_cycles: float = 3.0
    # A stream that is silent for longer starts afresh. Two minute files may be missing.
    longest_gap_s: float = 150.0


@dataclass(frozen=True)
class SizeSettings:
    """The RMS at which a swing counts as large."""

    # A sine of 20 MW peak to peak, which is about twice the liveliest ambient swing of a real tie line.
    power_mw: float = 7.07
    # On a heavy corridor ambient swings grow with the flow.
    heavy_flow_share: float = 0.005
    # Where even the largest flow is small, this share of it is enough to raise an event, down to this size.
    small_plant_share: float = 0.015
    least_alarming: float = 0.5
    # About 1 kV on a 230 kV bus.
    voltage_share: float = 0.004
    # 20 mHz in 50 Hz. Angles and rates of change take the same swing in frequency, but no less than `angle_deg`.
    frequency_share: float = 4e-4
    frequency_hz: float = 0.02
    angle_deg: float = 0.5
    # Of the channel's level, where its unit is not known.
    level_share: float = 0.01
    # A neutral or an idle input has no level of its own, so it takes this share of the highest among its like.
    least_level_share: float = 0.02
    # A channel that swings this far across zero holds deviations, and its level says nothing.
    crossing_share: float = 0.05
    # Beside active power, the size that other channels can give: voltages, frequencies and angles; and the rest,
    # such as field values and the currents of idle lines, which swing widely on any day.
    most_beside_power: float = 1.5
    most_of_the_rest: float = 0.08
    # Below this size an event is faint: 1 MW of amplitude.
    faint: float = 0.1
    # An event this small beside another at the same time is its distortion or its splash.
    dwarfed_share: float = 0.02
    # Events rank by size times the root of their cycles, counted up to here: beyond it a plot shows only the size.
    # A small event counts fewer in proportion, so that a hum does not lead by lasting.
    ranked_cycles: float = 60.0


@dataclass(frozen=True)
class SwingSettings:
    # Band RMS is taken over this many cycles, as operators' alarms do.
    rms_cycles: float = 8.0
    # In each octave, only the channels that swing most are followed through time.
    channels: int = 4
    # A swing of this size also counts if its RMS is this many times that of the quiet times.
    risen_size: float = 0.15
    risen_ratio: float = 6.0
    # It lasts while its RMS is above this share of the highest, and this many times that of the quiet times.
    edge_share: float = 0.3
    edge_ratio: float = 1.6
    # The quiet times are this share of a block.
    quiet_quantile: float = 0.15
    # The edge of a very large swing lies no higher than that of one this size. One of less contrast ignores the quiet
    # times.
    most_edge_size: float = 2.0
    least_contrast_ratio: float = 3.5
    # Lulls up to this long do not end it.
    lull_cycles: float = 12.0
    # What is briefer is a ringdown or a corner.
    fewest_cycles: float = 5.0
    # The spectrum's peak and its flanks, as multiples of the frequency. A mode damped at 15% still tops them.
    peak_width: float = 1.13
    flank_from: float = 1.4
    flank_to: float = 2.2
    least_peak_power_ratio: float = 3.0
    # Few spans are loud enough to be tested at all.
    false_alarm: float = 1e-3
    # The band in which it is measured reaches this factor to each side, which smooths about as a Gaussian this wide.
    band_width: float = 1.4
    smoothing_cycles: float = 0.45
    # Its mean frequency lies within this share of that of its peak.
    most_detuning_share: float = 0.2
    # Lines that hold this share of a swing's energy describe it better than it does itself.
    explained_share: float = 0.6


@dataclass(frozen=True)
class ArtefactSettings:
    # A counter or a clock never falls, except by this share of its range at once.
    wrap_share: float = 0.5
    slipping_share: float = 0.02
    # Bends this large against a channel's range are its shape, and not its last digit.
    coarsest_digit_share: float = 0.05
    # A channel is held or coarse if this share of its moves end in a standstill.
    standstill_share: float = 0.3
    fewest_stairs: int = 4
    # Above this share of the rate of its updates, a held channel shows only the images that holding makes.
    below_updates_share: float = 0.45
    # The least amplitude on such a channel: more than a flickering last digit can give, or a share of an update.
    least_digits: float = 1.5
    least_share_of_an_update: float = 0.5
    # Steps are a square or sawtooth wave if this many in a row end within this share of their sum from the start.
    steps_of_a_wave: int = 6
    returning_share: float = 0.35
    # Steps that all go one way ripple by at most twice their mean slope, with a second harmonic nearly as strong.
    staircase_ripple: float = 2.6
    staircase_harmonic_share: float = 0.35
    faint_staircase_ripple: float = 10.0
    # Or they stand this many standard deviations out, this share of them go one way, and without them only this
    # share of the ripple is left.
    step_deviations: float = 3.0
    one_way_share: float = 0.7
    left_share: float = 0.7
    # A channel below this share of its usual level is switched off.
    off_share: float = 0.02
    off_samples: int = 64
    # So are the frequencies and angles that are measured from a voltage below this share of its own.
    dead_voltage_share: float = 0.2
    # Of a channel's range and of its level: what solvers and single precision leave.
    solver_share: float = 1e-4
    rounding_share: float = 3e-7


@dataclass(frozen=True)
class FinderSettings:
    blocks: BlockSettings = BlockSettings()
    sizes: SizeSettings = SizeSettings()
    swings: SwingSettings = SwingSettings()
    artefacts: ArtefactSettings = ArtefactSettings()
    bands: shape.BandSettings = shape.BandSettings()
    lines: shape.LineSettings = shape.LineSettings()
    ringdowns: shape.RingdownSettings = shape.RingdownSettings()
    tracing: shape.TracingSettings = shape.TracingSettings()
    tracks: shape.TrackSettings = shape.TrackSettings()
    grouping: shape.GroupingSettings = shape.GroupingSettings()
    measuring: shape.MeasuringSettings = shape.MeasuringSettings()


FINDER = FinderSettings()
