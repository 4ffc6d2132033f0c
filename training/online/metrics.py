"""What the trainer counts. Its lag is measured by the workers, which see it even if it dies."""

from prometheus_client import Counter, Gauge

LOSS = Gauge("tiderank_trainer_loss", "Mean loss of a recent step.", multiprocess_mode="mostrecent")
EXAMPLES = Counter("tiderank_trainer_examples_total", "Events trained on, replayed ones included.")
EVENTS_PER_SECOND = Gauge(
    "tiderank_trainer_events_per_second",
    "New events learned per second of work in the last round; 0 when idle.",
    multiprocess_mode="mostrecent",
)
UNREPLAYED = Counter(
    "tiderank_trainer_unreplayed_events_total", "New events learned without replay, to catch up."
)
FITS = Counter("tiderank_trainer_fits_total", "Fits from the stored histories.")
REFUSED_MODELS = Counter(
    "tiderank_trainer_refused_models_total", "Models that failed their checks, and were not served."
)
