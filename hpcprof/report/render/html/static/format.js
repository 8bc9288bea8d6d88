// The wording of hpcprof/units.py, for figures that depend on what the reader selects.

const fixed = (value, digits) =>
  value.toLocaleString("en", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    roundingMode: "halfEven",
  });

const formatTenths = (figure) => fixed(figure, figure < 999.95 ? 1 : 0);
const formatPercent = (fraction) => `${fixed(100 * fraction, 0)}%`;

function formatDuration(seconds) {
  if (seconds === 0) return "0 s";
  for (const [scale, unit] of [[1e9, "ns"], [1e6, "us"], [1e3, "ms"]]) {
    if (seconds * scale < 999.5) return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
  }
  if (seconds < 119.95) return `${fixed(seconds, 1)} s`;
  if (seconds < 7170) return `${fixed(seconds / 60, seconds < 597 ? 1 : 0)} min`;
  return seconds < 172800 ? `${fixed(seconds / 3600, 1)} h` : `${fixed(seconds / 86400, 1)} days`;
}

// A time in a job that ends at `end`, finely enough to tell apart its steps of `step` seconds.
function formatMoment(seconds, end, step) {
  if (end < 120 || step < 1) return `${fixed(seconds, step < 0.15 ? 2 : 1)} s`;
  const clock = new Date(1000 * Math.round(seconds)).toISOString().slice(11, 19);
  if (end < 86400) return clock.replace(/^0/, "");
  return `${Math.floor(Math.round(seconds) / 86400)} d ${clock.slice(0, 5)}`;
}

function formatBytes(size) {
  for (const unit of ["B", "KiB", "MiB", "GiB"]) {
    if (size < 1023.5) return `${size.toFixed(unit === "GiB" ? 1 : 0)} ${unit}`;
    size /= 1024;
  }
  return `${fixed(size, 1)} TiB`;
}
