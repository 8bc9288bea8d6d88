// Pointing at the charts over time, and selecting a range of them, by mouse, touch or keyboard.

class Timeline {
  constructor(section, data) {
    this.section = section;
    this.data = data;
    this.end = data.edges.at(-1);
    this.lines = data.windows.length ? new Lines(data.windows, data.cpus, data.mostCores) : null;
    // A range snaps to the record's own steps, so that its figures are measured and not shared out.
    const isFree = (edge) => !data.windows.some(([start, end]) => start <= edge && edge <= end);
    const steps = [...data.windows.flatMap((each) => each.slice(0, 2)), ...data.edges.filter(isFree)];
    const inside = steps.filter((step) => step > 0 && step < this.end);
    this.steps = [...new Set([0, ...inside, this.end])].sort((a, b) => a - b);
    this.cursor = 0;
    this.anchor = null;
    this.pointer = document.getElementById("pointer");
    this.range = document.getElementById("range");
    this.scrubber = document.getElementById("scrubber");
    all(".plot", section).forEach((plot) => this.followPointer(plot));
    this.followKeys();
    for (const button of all("[data-clear-range]")) {
      button.addEventListener("click", () => {
        this.clear();
        (this.range.contains(button) ? this.scrubber : this.lines.hot.table.parentElement).focus();
      });
    }
  }

  followPointer(plot) {
    let pressedAt = null;
    const timeAt = ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      return Math.min(Math.max((clientX - left) / width, 0), 1) * this.end;
    };
    const isDrag = (event) => pressedAt && Math.abs(event.clientX - pressedAt.clientX) > 4;
    const point = (event) => {
      this.point(timeAt(event), event.clientX, event.clientY, heatAt(plot, event));
    };
    plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      event.preventDefault();
      plot.setPointerCapture(event.pointerId);
      pressedAt = event;
      point(event);
    });
    plot.addEventListener("pointermove", (event) => {
      point(event);
      if (isDrag(event)) this.mark(timeAt(pressedAt), timeAt(event));
    });
    plot.addEventListener("pointerup", (event) => {
      if (isDrag(event)) this.select(timeAt(pressedAt), timeAt(event));
      else if (pressedAt) this.clear();
      pressedAt = null;
    });
    plot.addEventListener("pointercancel", () => (pressedAt = null));
    // A finger leaves as soon as it lifts, before the reader has seen what it covered.
    plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.rest());
    addEventListener("touchmove", () => pressedAt || this.rest(), { passive: true });
  }

  followKeys() {
    const attributes = {
      tabindex: 0,
      role: "slider",
      "aria-label": "Time in the job",
      "aria-describedby": "timeline-help",
      "aria-valuemin": 0,
      "aria-valuemax": this.end,
      "aria-valuenow": 0,
    };
    for (const pair of Object.entries(attributes)) this.scrubber.setAttribute(...pair);
    this.scrubber.addEventListener("blur", () => this.rest());
    this.scrubber.addEventListener("keydown", (event) => {
      const step = this.end / 50;
      const move = {
        ArrowLeft: -step,
        ArrowRight: step,
        PageDown: -10 * step,
        PageUp: 10 * step,
        Home: -this.end,
        End: this.end,
      }[event.key];
      if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.anchor = event.shiftKey ? (this.anchor ?? this.cursor) : null;
      const time = Math.min(Math.max(this.cursor + move, 0), this.end);
      const { left, top, width } = this.scrubber.querySelector(".plot").getBoundingClientRect();
      this.point(time, left + (width * time) / this.end, top, null);
      if (event.shiftKey) this.select(this.anchor, time);
    });
    addEventListener("keydown", ({ key }) => {
      if (key !== "Escape") return;
      this.clear();
      this.rest();
    });
  }

  point(time, x, y, heat) {
    this.cursor = time;
    const rows = [element("strong", `At ${formatDuration(time)}`)];
    for (const text of [heat, ...this.readings(time)]) if (text) rows.push(element("span", text));
    const running = this.lines?.between(...this.snap(time, time)) ?? [];
    rows.push(...running.slice(0, 3).map((line) => this.lines.describe(line, "span")));
    this.pointer.replaceChildren(...rows);
    this.pointer.hidden = false;
    const { offsetWidth: width, offsetHeight: height } = this.pointer;
    const fitsRight = x + width + 24 < document.documentElement.clientWidth;
    this.pointer.style.left = `${Math.max(8, fitsRight ? x + 14 : x - width - 14)}px`;
    this.pointer.style.top = `${y + height + 24 < innerHeight ? y + 14 : y - height - 14}px`;
    this.section.style.setProperty("--cursor", this.percent(time));
    this.section.classList.add("pointing");
    this.scrubber.setAttribute("aria-valuenow", time);
    this.scrubber.setAttribute("aria-valuetext", rows.map((row) => row.textContent).join(". "));
  }

  readings(time) {
    const { edges, cores, lowest, highest, memory, gpu } = this.data;
    const after = edges.findIndex((edge) => edge > time);
    const bin = after > 0 ? after - 1 : cores.length - 1;
    if (cores[bin] === null) return ["Not recorded"];
    const varied = lowest[bin] !== null && highest[bin] - lowest[bin] >= 0.5;
    const spread = varied ? ` (${fixed(lowest[bin], 1)} to ${fixed(highest[bin], 1)})` : "";
    return [
      this.busy(cores[bin]) + spread,
      memory[bin] !== null && `${formatBytes(memory[bin])} of memory`,
      gpu[bin] !== null && `GPU ${formatPercent(gpu[bin])} busy`,
    ];
  }

  rest() {
    this.pointer.hidden = true;
    this.section.classList.remove("pointing");
  }

  // The smallest range of whole steps that holds both times.
  snap(one, other) {
    const last = this.steps.length - 1;
    const from = Math.min(this.steps.findLastIndex((at) => at <= Math.min(one, other)), last - 1);
    const to = Math.max(this.steps.findIndex((at) => at >= Math.max(one, other)), from + 1);
    return [this.steps[from], this.steps[to]];
  }

  mark(one, other) {
    const [from, to] = this.snap(one, other);
    this.section.style.setProperty("--from", this.percent(from));
    this.section.style.setProperty("--to", this.percent(to));
    this.section.classList.add("selected");
    return [from, to];
  }

  select(one, other) {
    const [from, to] = this.mark(one, other);
    const when = `From ${formatDuration(from)} to ${formatDuration(to)}`;
    const mean = this.meanCores(from, to);
    const busy = mean === null ? "not recorded" : `${this.busy(mean)} on average`;
    this.range.querySelector("p").replaceChildren(element("strong", `${when}: `), `${busy}.`);
    const longest = this.lines?.between(from, to).slice(0, 3) ?? [];
    const items = longest.map((line) => this.lines.describe(line, "li"));
    this.range.querySelector("ol").replaceChildren(...items);
    this.range.hidden = false;
    this.lines?.show(from, to, when);
  }

  clear() {
    this.anchor = null;
    this.section.classList.remove("selected");
    if (this.range.hidden) return;
    this.range.hidden = true;
    this.lines?.showWholeJob();
  }

  meanCores(from, to) {
    const { edges, cores } = this.data;
    let seconds = 0;
    let cpuSeconds = 0;
    cores.forEach((busy, bin) => {
      const overlap = Math.min(to, edges[bin + 1]) - Math.max(from, edges[bin]);
      if (busy === null || overlap <= 0) return;
      seconds += overlap;
      cpuSeconds += overlap * busy;
    });
    return seconds ? cpuSeconds / seconds : null;
  }

  busy(cores) {
    const of = this.data.cpus ? ` of ${fixed(this.data.cpus, 0)}` : "";
    return `${fixed(cores, 1)}${of} cores busy`;
  }

  percent(time) {
    return `${(100 * time) / this.end}%`;
  }
}

// A heat map's cell holds its value as opacity, and a gap as grey: see heatmap.py.
function heatAt(plot, { clientX, clientY }) {
  const image = plot.querySelector("img");
  if (!image) return null;
  const { left, top, width, height } = image.getBoundingClientRect();
  const cell = (fraction, count) => Math.min(Math.max(Math.floor(fraction * count), 0), count - 1);
  const column = cell((clientX - left) / width, image.naturalWidth);
  const row = cell((clientY - top) / height, image.naturalHeight);
  const canvas = Object.assign(document.createElement("canvas"), { width: 1, height: 1 });
  const context = canvas.getContext("2d");
  context.drawImage(image, -column, -row);
  const [red, , blue, opacity] = context.getImageData(0, 0, 1, 1).data;
  const busy = opacity && red === blue ? "not recorded" : `${formatPercent(opacity / 255)} busy`;
  return `${JSON.parse(image.dataset.rows)[row]}: ${busy}`;
}

for (const data of all("#timeline-data")) {
  new Timeline(document.getElementById("timeline"), JSON.parse(data.textContent));
}
