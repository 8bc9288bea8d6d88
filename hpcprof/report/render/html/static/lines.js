// Refilters the source lines to a range of time.

class Lines {
  // For each step of time, [[line index, seconds, CPU seconds], ...].
  constructor(steps, cpus) {
    this.steps = steps;
    this.cpus = cpus;
    this.section = document.getElementById("lines");
    this.hot = tables.get(document.getElementById("hot-lines"));
    this.rows = new Map(this.hot.rows.map((row) => [Number(row.dataset.line), row]));
    this.note = document.getElementById("lines-range");
    this.idleScale = this.section.querySelector(".listing").dataset.idleScale;
    this.wholeJob = new Map(all("#lines td[data-figure]").map((cell) => [cell, cell.cloneNode(true)]));
  }

  // The lines that ran in the steps first..last, which took this many seconds. The longest first.
  between(first, last, seconds) {
    const totals = new Map();
    for (const [index, ran, cpuSeconds] of this.steps.slice(first, last + 1).flat()) {
      const total = totals.get(index) ?? { index, seconds: 0, cpuSeconds: 0 };
      total.seconds += ran;
      total.cpuSeconds += cpuSeconds;
      totals.set(index, total);
    }
    return [...totals.values()]
      .map((line) => ({
        ...line,
        share: Math.min(1, line.seconds / seconds),
        cores: line.cpuSeconds / line.seconds,
        idle: Math.max(0, this.cpus * line.seconds - line.cpuSeconds),
      }))
      .sort((a, b) => b.seconds - a.seconds);
  }

  // "80% on 1.0 cores: 41 x = f(y)", as an element.
  describe(line, tag) {
    const row = this.rows.get(line.index);
    const described = element(tag, `${formatPercent(line.share)} on ${formatTenths(line.cores)} cores: `);
    const source = element("code", row.querySelector(".source")?.textContent ?? "");
    described.append(row.querySelector("a").cloneNode(true), " ", source);
    return described;
  }

  show(ran, when) {
    const lines = new Map(ran.map((line) => [line.index, line]));
    const mostIdle = Math.max(0, ...ran.map((line) => line.idle));
    for (const row of all("#lines [data-line]")) {
      const line = lines.get(Number(row.dataset.line));
      row.classList.toggle("out-of-range", !line);
      for (const cell of all("[data-figure]", row)) this.fill(cell, line, mostIdle);
    }
    const idle = (row) => lines.get(Number(row.dataset.line))?.idle ?? 0;
    this.hot.arrange([...this.hot.rows].sort((a, b) => idle(b) - idle(a)));
    this.setRanged(true);
    this.note.firstChild.replaceChildren(
      element("strong", `${when}. `),
      lines.size
        ? "A range has each line's own time and cores, without what it calls, and only for the main thread."
        : "No line of Python was seen running.",
    );
  }

  fill(cell, line, mostIdle) {
    const [value, format] = {
      time: [line?.seconds, formatDuration],
      cores: [line?.cores, formatTenths],
      idle: [line?.idle, (idle) => formatTenths(idle / this.idleScale)],
    }[cell.dataset.figure] ?? [];
    cell.textContent = value === undefined ? UNKNOWN_CELL : format(value);
    delete cell.dataset.order;
    if (value === undefined) return;
    cell.dataset.order = value;
    if (cell.dataset.figure === "idle") {
      const meter = cell.appendChild(element("span", "", "meter idle"));
      meter.appendChild(element("i", "")).style.width = `${(100 * value) / (mostIdle || 1)}%`;
    }
  }

  setRanged(isRanged) {
    this.note.hidden = !isRanged;
    this.section.classList.toggle("ranged", isRanged);
    for (const heading of all('#lines th[data-figure="time"]')) {
      (heading.querySelector("button") ?? heading).textContent = isRanged ? "Own time" : "Time";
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
    this.setRanged(false);
  }
}

// A link to a line opens the file that holds it.
document.addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#line-"]');
  if (link) document.querySelector(link.hash).closest("details").open = true;
});
