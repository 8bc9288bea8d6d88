// Refilters the source lines to a range of time.

class Lines {
  // Each window is [start, end, [[line index, seconds, CPU seconds], ...]].
  constructor(windows, cpus, mostCores) {
    this.windows = windows;
    this.cpus = cpus;
    this.mostCores = mostCores;
    this.hot = tables.get(document.getElementById("hot-lines"));
    this.rows = new Map(this.hot.rows.map((row) => [Number(row.dataset.line), row]));
    this.note = document.getElementById("lines-range");
    const cells = all("#lines [data-figure]");
    this.wholeJob = new Map(cells.map((cell) => [cell, cell.cloneNode(true)]));
  }

  // The lines that ran in the windows which touch from..to, longest first.
  between(from, to) {
    const totals = new Map();
    for (const [start, end, shares] of this.windows) {
      if (end <= from || start >= to) continue;
      for (const [index, seconds, cpuSeconds] of shares) {
        const total = totals.get(index) ?? { index, seconds: 0, cpuSeconds: 0 };
        total.seconds += seconds;
        total.cpuSeconds += cpuSeconds;
        totals.set(index, total);
      }
    }
    return [...totals.values()]
      .filter((line) => line.seconds > 0)
      .map((line) => ({
        ...line,
        share: Math.min(1, line.seconds / (to - from)),
        cores: Math.min(this.mostCores, line.cpuSeconds / line.seconds),
        idle: Math.max(0, this.cpus * line.seconds - line.cpuSeconds),
      }))
      .sort((a, b) => b.seconds - a.seconds);
  }

  // "80% train.py:41 x = f(y)", as an element.
  describe(line, tag) {
    const [place, source] = this.rows.get(line.index).cells;
    const described = element(tag, `${formatPercent(line.share)} `);
    described.append(place.firstChild.cloneNode(true), " ", element("code", source.textContent));
    return described;
  }

  show(from, to, when) {
    const lines = new Map(this.between(from, to).map((line) => [line.index, line]));
    const mostIdle = Math.max(0, ...[...lines.values()].map((line) => line.idle));
    for (const row of all("#lines [data-line]")) {
      const line = lines.get(Number(row.dataset.line));
      row.classList.toggle("out-of-range", !line);
      for (const cell of all("[data-figure]", row)) Lines.fill(cell, line, mostIdle);
    }
    const idle = (row) => lines.get(Number(row.dataset.line))?.idle ?? 0;
    this.hot.arrange([...this.hot.rows].sort((a, b) => idle(b) - idle(a)));
    this.note.hidden = false;
    this.note.firstChild.replaceChildren(
      element("strong", `${when}. `),
      lines.size
        ? "Only the main thread's innermost lines have figures for a range, and hits have none."
        : "No line of Python was seen running.",
    );
  }

  static fill(cell, line, mostIdle) {
    const [value, format] = {
      time: [line?.seconds, formatDuration],
      cores: [line?.cores, formatTenths],
      idle: [line?.idle, (idle) => formatTenths(idle / cell.closest("section").dataset.idleScale)],
      hits: [],
    }[cell.dataset.figure];
    cell.textContent = value === undefined ? UNKNOWN_CELL : format(value);
    delete cell.dataset.order;
    if (value === undefined) return;
    cell.dataset.order = value;
    if (cell.dataset.figure === "idle") {
      const meter = cell.appendChild(element("span", "", "meter idle"));
      meter.appendChild(element("i", "")).style.width = `${(100 * value) / (mostIdle || 1)}%`;
    }
  }

  showWholeJob() {
    for (const [cell, original] of this.wholeJob) {
      cell.replaceChildren(...original.cloneNode(true).childNodes);
      delete cell.dataset.order;
      Object.assign(cell.dataset, original.dataset);
    }
    for (const row of all("#lines .out-of-range")) row.classList.remove("out-of-range");
    this.hot.arrange(this.hot.rows);
    this.note.hidden = true;
  }
}

// A link to a line opens the file that holds it.
document.addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#line-"]');
  if (link) document.querySelector(link.hash).closest("details").open = true;
});
