"""The thresholds for finding events by their shape and measuring them, named as in `engine.events.settings`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BandSettings:
    # A grid swings in few patterns within one octave.
    components: int = 6
    # The slowest octave must show this many cycles.
    fewest_cycles: float = 1.2
    # Just short of the Nyquist frequency.
    highest_rate_share: float = 0.49
    # In a short record the ambient level is capped by the quiet times, at twice what steady noise gives.
    quiet_quartile_ratio: float = 4.0
    least_ambient_share: float = 0.05
    # A weaker component is the rounding of the first.
    least_component_power_share: float = 1e-6


@dataclass(frozen=True)
class LineSettings:
    # A mode that is damped this well is part of the ambient noise.
    healthy_damping_percent: float = 5.0
    # The chance of a false line, for one test at one window length in one octave.
    false_alarm: float = 1e-3
    # Of a band, in which a cycle takes two to four. The whole band is one more window.
    window_samples: tuple[int, ...] = (16, 32, 96, 320, 1024)
    hops_per_window: int = 4
    # A band this long is searched more coarsely, for half the work and a loss of about a decibel.
    plenty_samples: int = 4096
    coarse_window_samples: tuple[int, ...] = (24, 96, 384, 2048)
    coarse_hops_per_window: int = 2
    # A Hann window spreads a line over this many bins to each side.
    guard_bins: float = 2.5
    # How far a burst must top the neighbouring frequencies to count as a line.
    burst_power_ratio: float = 12.0
    # With this many windows, what is usual at a frequency is known, and a line must be unusual or persist.
    enough_windows: int = 12
    persisting_cycles: float = 20.0
    # A peak persists if it usually tops its neighbours by this, and by more where windows are few. From trials on
    # noise.
    persisting_power_ratio: float = 2.0
    persisting_power_doubt: float = 30.0
    persisting_doubt_exponent: float = 0.75
    # How far in frequency those neighbours lie, and those of a single cell.
    persisting_reach_share: float = 0.15
    reach_share: float = 0.08
    # Few cells lie on the peak of a mode, so each may be given more chance of a false alarm, up to a limit.
    on_a_mode_chance_ratio: float = 20.0
    most_on_a_mode_chance: float = 0.02
    # The tests against neighbours and against other times have longer tails than their theory, by these factors.
    over_noise_caution: float = 3.0
    burst_caution: float = 50.0
    # Steady noise's smoothed floor tops its lower quartile by this much.
    chance_loudness_power_ratio: float = 1.7
    # Where all the noise has risen further, other times say nothing about this one.
    most_loudness_power_ratio: float = 2.5
    # Lines with less than this share of the power of another in the same window and octave are its leakage.
    leakage_power_share: float = 1e-3
    # A window that is mostly filled in is skipped.
    least_measured_share: float = 0.7
    # In energy. A lasting line that no channel shows is an accident of their combination.
    least_snr: float = 8.0
    # The best of N tries of noise reaches ln N. A line must top this multiple of that, on one channel or on all.
    chance_snr_ratio: float = 2.0


@dataclass(frozen=True)
class RingdownSettings:
    # Beyond this a swing overshoots once and is gone.
    most_damping_percent: float = 30.0
    # With fewer, a fit cannot tell a swing from a corner.
    fewest_cycles: float = 1.6
    # A record of a few cycles gives no rank statistic worth the name; a fall of this much in power then has to do.
    sure_power_ratio: float = 80.0
    # Noise-driven modes forget their phase within a few cycles, so a forecast this good means an event.
    forecast_error_power_share: float = 0.08
    # In one octave of one block, the largest first.
    most_fits: int = 20
    # In a shorter record a ringdown sets its own scale, and lifts the quiet level.
    short_record_cycles: float = 25.0
    # A fit must follow, so sudden activity may be given more chance than a line.
    false_alarm_ratio: float = 10.0
    # It has sunk away at this multiple of the quiet level, or this share of its peak.
    sunk_power_ratio: float = 3.0
    sunk_power_share: float = 1e-3
    # What falls by less within the fit makes a line.
    least_fall_power_ratio: float = 15.0
    # The fitted mode must stand out of the quiet level, and out of what the fit leaves.
    least_power_ratio: float = 8.0
    least_energy_share: float = 0.03
    most_residual_share: float = 0.35
    # In a record of a few cycles, this much is fitted and the rest foretold, on channels with this share of it.
    fitted_share: float = 0.65
    swinging_power_share: float = 0.3
    # At full size. Filters ring for fewer at any corner, so those need a fitted mode this near, with this share.
    sure_cycles: float = 7.0
    fewest_fitted_cycles: float = 1.2
    near_share: float = 0.25
    least_ringing_share: float = 0.02
    pulse_damping_percent: float = 50.0
    # A lasting swing that is better damped, and not large, is a healthy mode in louder noise.
    most_lasting_damping_percent: float = 4.0


@dataclass(frozen=True)
class TracingSettings:
    # An oscillation lasts while it has this share of its peak amplitude, or half of it if it is barely above the noise.
    edge_shares: tuple[float, ...] = (0.1, 0.5)
    edge_noise_ratio: float = 2.2
    # Beats and dropouts up to this long do not end it.
    pause_cycles: float = 6.0
    # So many bursts make a comb of lines, if they are below this share of their height for this share of the time.
    fewest_bursts: int = 3
    silent_share: float = 0.17
    # Beyond a pause it must rise this far above its edge to be the same oscillation.
    resuming_ratio: float = 1.5
    # The envelope is smoothed until its power is this many times the noise's, or the lesser figure if it is weak.
    wanted_snr: float = 80.0
    least_snr: float = 25.0
    # The least smoothing, as a Gaussian's standard deviation in cycles.
    least_smoothing_cycles: float = 0.8
    # A neighbouring line with this share of the amplitude is filtered out, so that it does not beat.
    rival_share: float = 0.08
    # The rival is put this many of the filter's standard deviations away, where a third of a percent of it is left.
    rival_widths: float = 3.4
    # A line that took this much smoothing to part from its rival must last this many times as long.
    close_rival_cycles: float = 8.0
    lasting_widths: float = 6.0
    # A line that is there throughout keeps this share of its amplitude when part of its window is blanked out.
    remaining_share: float = 0.7
    # In one octave of one block. Traces that give a track are not counted.
    most_vain_traces: int = 30
    # A trace that strays this far has caught the leakage of something larger.
    straying_share: float = 0.25
    # A carrier is bent to follow a drift only over this many cycles, and while it slips this far in one smoothing.
    drifting_cycles: float = 16.0
    drift_rad: float = 0.15
    # Smoothing spreads a sharp edge, which lies at about half its height.
    sharp_edge_share: float = 0.45
    # A fault this much larger, for up to so many cycles, hides the start of a steady oscillation.
    swamping_ratio: float = 4.0
    swamped_cycles: float = 10.0
    # A mode that noise keeps alive has other swells this high, and none this far above its lower quartile.
    rival_swell_share: float = 0.6
    swell_quartile_ratio: float = 8.0
    # Its envelope varies by half its mean, and seldom reaches this multiple of its median.
    random_variation: float = 0.33
    swell_median_ratio: float = 4.0
    # A burst is brief up to here.
    brief_cycles: float = 12.0


@dataclass(frozen=True)
class TrackSettings:
    # What is briefer is measured as a ringdown.
    fewest_lasting_cycles: float = 6.0
    # A ringdown peaks this early, and each third of it falls to these shares of the one before and of the peak.
    early_share: float = 0.35
    last_third_share: float = 0.8
    middle_peak_share: float = 0.5
    middle_third_share: float = 0.7
    # A steady amplitude varies by less than this, for this many times its smoothing.
    steady_variation: float = 0.25
    steady_widths: float = 25.0
    # One that wanders swells so often and so far from its mean, and keeps its phase less well than this.
    fewest_swells: int = 3
    swell_share: float = 0.15
    most_coherence: float = 0.85
    # Noise tops its lower quartile by this once in 200,000 tries, so a brief swell that is lower is ambient.
    ambient_cycles: float = 40.0
    ambient_quartile_ratio: float = 6.5
    # That quartile is taken over so many smoothings to each side.
    fewest_side_widths: int = 20
    side_widths: int = 50
    # Two tracks that share this much of their time can be views of one oscillation.
    repeat_share: float = 0.6
    # Outside a span, what rises this far above the lowest level on the way there is something new.
    new_rise_ratio: float = 3.0


@dataclass(frozen=True)
class GroupingSettings:
    # Beside an event with this many times its energy on the same channels, a track is distortion.
    distortion_energy_ratio: float = 300.0
    # A track this brief is a splash beside far less.
    splash_cycles: float = 10.0
    splash_energy_ratio: float = 10.0
    # A square wave has this many that matter.
    highest_harmonic: int = 60
    # A harmonic times its order is at most this many times its fundamental.
    most_harmonic_gain: float = 30.0
    # A harmonic keeps this well in step with its fundamental, or less well where it is weak.
    weak_energy_ratio: float = 20.0
    weak_lock: float = 0.4
    lock: float = 0.75
    # Of a channel's standard deviation. A smaller swing there has no say.
    ripple_share: float = 0.02
    # A ringdown belongs to a lasting oscillation that starts with it, unless it has this many times the energy.
    masking_energy_ratio: float = 300.0
    edge_energy_ratio: float = 10.0
    # Modes are set off within this many cycles of a start or an end, and last this share of what set them off.
    near_cycles: float = 3.0
    set_off_share: float = 0.35
    # A faint line that runs through the record sets off nothing this much larger.
    hum_ratio: float = 4.0
    # In energy: where a channel has a say, and where its size counts.
    clear_snr: float = 5.0
    reached_snr: float = 15.0
    # Of two views of one oscillation, that from its own octave is the better.
    other_octave_share: float = 0.6


@dataclass(frozen=True)
class MeasuringSettings:
    # An event is measured on its largest and its clearest channels, at this rate.
    largest_channels: int = 6
    clearest_channels: int = 10
    samples_per_cycle: int = 16
    # The least rise that marks the moment of a sudden start.
    sudden_power_ratio: float = 8.0
    # Harmonics are listed to this order, from so many cycles around the peak.
    highest_harmonic: int = 7
    harmonic_reach_cycles: float = 40.0
    fewest_harmonic_cycles: float = 4.0
    # One must top the noise and the next bins, and reach a share of the fundamental, on a share of the channels.
    harmonic_noise_ratio: float = 4.5
    harmonic_neighbour_ratio: float = 1.3
    least_harmonic_share: float = 0.005
    harmonic_channel_share: float = 0.25
    # A channel shows an event clearly from this ratio of energies, or from this share of the best.
    clear_snr: float = 10.0
    clear_snr_share: float = 0.1
    # One mode is a lasting track if it has this share of the energy near it, and slips and grows apart by less than
    # these.
    lone_mode_share: float = 0.9
    slip_cycles: float = 0.3
    growth_nepers: float = 0.5
    clean_residual_share: float = 0.01
    # Of the mains: how long a fault and the demodulator's response may last. A mode then needs this share.
    switching_cycles: float = 18.0
    switching_mode_share: float = 0.5
    # The mains strays this far from its nominal frequency.
    mains_share: float = 0.005
    # A step on this share of the channels is a switching, after which a free response starts.
    switching_channel_share: float = 0.1
    # TLS-ESPRIT fits up to so many modes.
    most_modes: int = 9
